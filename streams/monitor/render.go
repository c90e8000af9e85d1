package monitor

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// maxText bounds each key, value and error on the page.
const maxText = 4 << 10

// rendering is a key or value as the page shows it.
type rendering struct {
	text string
	// hex tells bytes in hexadecimal from text that looks the same.
	hex bool
}

// decoder turns an entry of a store, whose serdes are told topic, into text.
type decoder func(ctx context.Context, topic string, e layout.Entry) (key, value rendering)

// Decode makes the page show a store's entries through its serdes. Without it, the page shows
// text as it is, integers and floats as numbers, and all else in hexadecimal.
func Decode[K, V any](s streams.Store[K, V]) Option {
	return Option{func(o *options) error {
		keys, values := s.Serdes()
		if keys == nil || values == nil {
			return errors.New("the Store given to Decode is empty")
		}
		o.decoders[s.Name()] = func(ctx context.Context, topic string, e layout.Entry) (rendering, rendering) {
			return decodeText(keys, &serde.Context{Context: ctx, Topic: topic, IsKey: true}, e.Key),
				decodeText(values, &serde.Context{Context: ctx, Topic: topic}, e.Value)
		}
		return nil
	}}
}

func decodeText[T any](s serde.Serde[T], c *serde.Context, data []byte) rendering {
	v, err := codec.New(s).Decode(c, data)
	if err != nil {
		return rendering{text: fmt.Sprintf("cannot be decoded (%v): %s", err, rawText(data, "").text)}
	}
	switch any(v).(type) {
	case string, fmt.Stringer:
	default:
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		if encoder.SetEscapeHTML(false); encoder.Encode(v) == nil {
			return rendering{text: strings.TrimSpace(out.String())}
		}
	}
	return rendering{text: fmt.Sprint(v)}
}

// rawText shows bytes that stand for a Go type without knowing their serde.
func rawText(data []byte, goType string) rendering {
	odd := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' && r != '\r' }
	text := utf8.Valid(data) && !bytes.ContainsFunc(data, odd)
	// A number's bytes can be text by chance. They are taken as text only if they spell a number.
	if _, err := strconv.ParseFloat(string(data), 64); err != nil {
		switch {
		case len(data) == 8 && (goType == "int64" || goType == "int"):
			return rendering{text: strconv.FormatInt(int64(binary.BigEndian.Uint64(data)), 10)}
		case len(data) == 4 && goType == "int32":
			return rendering{text: strconv.Itoa(int(int32(binary.BigEndian.Uint32(data))))}
		case len(data) == 8 && goType == "float64":
			return rendering{text: fmt.Sprint(math.Float64frombits(binary.BigEndian.Uint64(data)))}
		}
	}
	if text {
		return rendering{text: string(data)}
	}
	return rendering{"0x" + hex.EncodeToString(data[:min(len(data), maxText)]), true}
}

// keySpellings returns the bytes that a typed key can stand for: a JSON string, text, and each form
// that rawText shows.
func keySpellings(typed, goType string) [][]byte {
	quoted, _ := json.Marshal(typed) // A string cannot fail.
	all := [][]byte{quoted, []byte(typed)}
	if digits, ok := strings.CutPrefix(typed, "0x"); ok && digits != "" {
		if data, err := hex.DecodeString(digits); err == nil {
			all = append(all, data)
		}
	}
	if n, err := strconv.ParseInt(typed, 10, 64); err == nil && (goType == "int64" || goType == "int") {
		all = append(all, binary.BigEndian.AppendUint64(nil, uint64(n)))
	}
	if n, err := strconv.ParseInt(typed, 10, 32); err == nil && goType == "int32" {
		all = append(all, binary.BigEndian.AppendUint32(nil, uint32(n)))
	}
	if f, err := strconv.ParseFloat(typed, 64); err == nil && goType == "float64" {
		all = append(all, binary.BigEndian.AppendUint64(nil, math.Float64bits(f)))
	}
	return all
}

// keyPrefixes is keySpellings for the start of a key. They are in order, and none is the start of another.
func keyPrefixes(typed, goType string) [][]byte {
	all := keySpellings(typed, goType)
	all[0] = all[0][:len(all[0])-1] // without the closing quote
	slices.SortFunc(all, bytes.Compare)
	distinct := all[:1]
	for _, prefix := range all[1:] {
		if !bytes.HasPrefix(prefix, distinct[len(distinct)-1]) {
			distinct = append(distinct, prefix)
		}
	}
	return distinct
}

// keyType returns the Go type of a store's keys, without any window.
func keyType(spec *layout.Spec) string {
	if inner, ok := strings.CutPrefix(spec.KeyType, "streams.Windowed["); ok {
		return strings.TrimSuffix(inner, "]")
	}
	return spec.KeyType
}

func rawDecoder(spec *layout.Spec) decoder {
	windows, windowed := spec.NewFormat().(*layout.Windows)
	return func(_ context.Context, _ string, e layout.Entry) (rendering, rendering) {
		value := rawText(e.Value, spec.ValueType)
		if !windowed || len(e.Key) < windows.Shape.KeyBytes() {
			return rawText(e.Key, spec.KeyType), value
		}
		inner, start, end := windows.Shape.Split(e.Key)
		key := rawText(inner, keyType(spec))
		key.text = streams.Windowed[string]{Key: key.text, Start: time.UnixMilli(start).UTC(), End: time.UnixMilli(end).UTC()}.String()
		return key, value
	}
}

func clip(s string) string {
	if len(s) <= maxText {
		return s
	}
	return strings.ToValidUTF8(s[:maxText], "") + "…"
}
