package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/runtime/offline"
)

// takes checks the number of a command's arguments, and names them if it is wrong.
func takes(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("%s takes%s; see %q", cmd.Name(), strings.TrimPrefix(cmd.Use, cmd.Name()), cmd.CommandPath()+" --help")
		}
		return nil
	}
}

// rowFlags complete a row that is typed on the command line.
type rowFlags struct {
	window string
	base64 []string
}

func (f *rowFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.window, "window", "", "the window's `start`, or START/END for sessions and calendar windows")
	cmd.Flags().StringSliceVar(&f.base64, "base64", nil, "the `arguments` that are bytes in base64: key, value or both")
}

// selection is the rows that a typed key stands for.
type selection struct {
	// key and whole are as rowFlags.key gives them, and nil if owner is set.
	key, whole []byte
	// owner is the key that the rows belong to, where an operator makes their own keys.
	owner []byte
}

// selection reads the key of get or delete. In base64 it is always that of a row, as dump shows it.
func (f *rowFlags) selection(s *offline.Store, typed string) (sel selection, err error) {
	if s.Owners == nil || f.inBase64("key") {
		sel.key, sel.whole, err = f.key(s, typed)
	} else if f.window != "" {
		err = fmt.Errorf("the store %s has no windows", s.Name)
	} else {
		sel.owner, err = f.encode("key", s.Owners, typed)
	}
	return sel, err
}

func (s selection) in(rows *offline.Rows) iter.Seq2[offline.Row, error] {
	if s.owner != nil {
		return rows.OwnedBy(s.owner)
	}
	return func(yield func(offline.Row, error) bool) {
		for row, err := range rows.Find(s.key) {
			if (err != nil || s.whole == nil || bytes.Equal(row.Key, s.whole)) && !yield(row, err) {
				return
			}
		}
	}
}

func (f *rowFlags) inBase64(name string) bool {
	return slices.Contains(f.base64, name) || slices.Contains(f.base64, "both")
}

// key encodes a typed key. whole is that with its window, and nil if the store has windows and none is named.
func (f *rowFlags) key(s *offline.Store, typed string) (key, whole []byte, err error) {
	if key, err = f.encode("key", s.Keys, typed); err != nil || s.Windows != nil && f.window == "" {
		return key, nil, err
	}
	var bounds [2]*instant
	if f.window != "" {
		for i, text := range strings.SplitN(f.window, "/", 2) {
			if bounds[i], err = parseInstant(text); err != nil {
				return nil, nil, fmt.Errorf("--window: %w", err)
			}
		}
	}
	whole, err = withWindow(s, key, bounds[0], bounds[1])
	return key, whole, err
}

// encode reads a key or value as plainText writes it.
func (f *rowFlags) encode(name string, c *schema.Codec, typed string) ([]byte, error) {
	if i := slices.IndexFunc(f.base64, func(s string) bool { return s != "key" && s != "value" && s != "both" }); i >= 0 {
		return nil, fmt.Errorf("--base64 takes key, value or both, and not %q", f.base64[i])
	}
	switch {
	case f.inBase64(name):
		data, err := base64.StdEncoding.AppendDecode([]byte{}, []byte(typed))
		if err != nil {
			return nil, fmt.Errorf("the %s is not base64: %w", name, err)
		}
		return data, nil
	case !c.Known() || !utf8.ValidString(typed):
		return nil, fmt.Errorf("the %s cannot be encoded from text: give its bytes as dump shows them, with --base64 %[1]s", name)
	case c.Quoted():
		return encodePart(name, c, schema.Marshal(typed), nil)
	}
	return encodePart(name, c, json.RawMessage(typed), nil)
}

// plainText shows a string without its quotes, anything else that the codec can read as JSON, and
// the rest in base64.
func plainText(c *schema.Codec, data []byte) string {
	text := c.Show(data)
	var unquoted string
	switch {
	case text == nil:
		return base64.StdEncoding.EncodeToString(data)
	case c.Quoted() && json.Unmarshal(text, &unquoted) == nil:
		return unquoted
	}
	return string(text)
}
