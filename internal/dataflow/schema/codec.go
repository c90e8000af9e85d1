package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/freshet-go/freshet/internal/base/rank"
	"github.com/freshet-go/freshet/serde"
)

// Codec turns a serde's bytes into JSON and back, from its description alone.
type Codec struct {
	// Encoding is the serde's name, or "" if that is not known.
	Encoding  string
	use       Use
	primitive *primitive
	form      *form
	// payloads, for a Schema Registry serde, returns the codec for what follows a schema's id.
	payloads func(id uint32) (*Codec, error)
	// fingerprint is that of the serde's schema, if it has recorded one.
	fingerprint string
}

// NewCodec takes any description. One that it does not know gives a codec that shows nothing as JSON.
func NewCodec(description string, use Use) *Codec {
	encoding, f, _ := parse(description)
	encoding, fingerprint, _ := strings.Cut(encoding, "/")
	c := &Codec{Encoding: encoding, use: use, primitive: primitives[encoding], fingerprint: fingerprint}
	switch length, top := strings.CutPrefix(encoding, "Top"); {
	case encoding == "JSON" || encoding == "Jackson":
		c.form = f
	case encoding == "JSONSchema" && f != nil:
		c.payloads = func(uint32) (*Codec, error) { return &Codec{use: use, form: f}, nil }
	case top:
		if n, err := strconv.Atoi(length); err == nil {
			c.primitive = topList(n)
		}
	}
	return c
}

// primitive turns bytes that are not JSON into a value for encoding/json, and JSON into such bytes.
type primitive struct {
	decode func(data []byte) (any, error)
	encode func(text []byte) ([]byte, error)
	// unordered is set if equal values need not give equal bytes.
	unordered bool
	// doubt says why bytes that it decodes may yet not be the serde's.
	doubt string
}

var primitives = map[string]*primitive{
	"String": primitiveOf(serde.String()), "Bytes": primitiveOf(serde.String()), "UUID": primitiveOf(serde.UUID()), "Bool": primitiveOf(serde.Bool()),
	"Int16": primitiveOf(serde.Int16()), "Int32": primitiveOf(serde.Int32()), "Int64": primitiveOf(serde.Int64()),
	"Ranked":  primitiveOf(serde.Funcs(func(dst []byte, e rank.Entry) ([]byte, error) { return rank.Append(dst, e), nil }, rank.Decode)),
	"Float32": primitiveOf(serde.Float32()), "Float64": primitiveOf(serde.Float64()),
}

func primitiveOf[T any](s serde.Serde[T]) *primitive {
	return &primitive{
		decode: func(data []byte) (any, error) { return s.Decode(new(serde.Context), data) },
		encode: func(text []byte) ([]byte, error) {
			var v T
			strict := json.NewDecoder(bytes.NewReader(text))
			if strict.DisallowUnknownFields(); strict.Decode(&v) != nil {
				return nil, fmt.Errorf("%s is no %T", excerpt(text), v)
			}
			return s.Append(new(serde.Context), []byte{}, v)
		},
	}
}

// topList is for a ranking of at most n.
func topList(n int) *primitive {
	return primitiveOf(serde.Funcs(func(dst []byte, list []rank.Entry) ([]byte, error) {
		if len(list) > n {
			return nil, fmt.Errorf("the list has %d items, and the ranking at most %d", len(list), n)
		}
		return rank.AppendList(dst, slices.SortedFunc(slices.Values(list), rank.Compare)), nil
	}, rank.DecodeList[rank.Entry]))
}

// Known reports whether the codec can read the serde's bytes.
func (c *Codec) Known() bool { return c.primitive != nil || c.form != nil || c.payloads != nil }

// IsJSON reports whether the serde's bytes are JSON themselves.
func (c *Codec) IsJSON() bool { return c.form != nil }

// Quoted reports whether the serde's values are JSON strings.
func (c *Codec) Quoted() bool {
	if c.form != nil {
		return c.form.kind == "string" || c.form.kind == "time" || c.form.kind == text
	}
	return c.Encoding == "String" || c.Encoding == "Bytes" || c.Encoding == "UUID"
}

// Show returns data as JSON, or nil if it cannot. That may have lost something.
func (c *Codec) Show(data []byte) []byte {
	switch {
	case c.payloads != nil:
		return c.frame(data, (*Codec).Show)
	case c.primitive != nil:
		if v, err := c.primitive.decode(data); err == nil {
			if s, ok := v.(string); !ok || utf8.ValidString(s) {
				return Marshal(v)
			}
		}
	case c.form != nil && json.Valid(data):
		return data
	}
	return nil
}

// JSON returns one line that [Codec.Bytes] turns into exactly data again, or nil if there is none.
func (c *Codec) JSON(data []byte) []byte {
	if c.payloads != nil {
		return c.frame(data, (*Codec).JSON)
	}
	line := c.Show(data)
	if back, err := c.Bytes(line); err != nil || !bytes.Equal(back, data) || bytes.ContainsAny(line, "\r\n") || c.primitive != nil && c.primitive.unordered {
		return nil
	}
	return line
}

// Bytes encodes JSON. A key gets the very bytes that its serde would write, since those are its identity.
func (c *Codec) Bytes(text []byte) ([]byte, error) {
	switch text = bytes.TrimSpace(text); {
	case !c.Known():
		return nil, errors.New("only the app's own code can encode it")
	case !json.Valid(text) || !utf8.Valid(text):
		return nil, fmt.Errorf("%s is not %s", excerpt(text), c.spelling())
	case string(text) == "null":
		return nil, errors.New("it is null")
	case c.payloads != nil:
		return c.unframe(text)
	case c.primitive != nil:
		return c.primitive.encode(text)
	case c.use == Value:
		return text, nil
	}
	w := conformer{use: Key}
	key, err := w.conform("", c.form, text)
	if err == nil && c.Encoding == "Jackson" {
		return serde.Jackson[json.RawMessage]().Append(new(serde.Context), nil, key)
	}
	return key, err
}

// spelling says what a user must type.
func (c *Codec) spelling() string {
	if strings.HasPrefix(c.Encoding, "Int") || strings.HasPrefix(c.Encoding, "Float") {
		return "a plain number"
	}
	return "JSON"
}

// Check fails if the serde could not read data. A doubt says why the description cannot vouch for it.
func (c *Codec) Check(data []byte) (doubt string, err error) {
	switch {
	case c.payloads != nil:
		payload, _, err := c.payloadOf(data)
		if err != nil {
			return "", err
		}
		return payload.Check(data[idBytes:])
	case c.primitive != nil:
		_, err = c.primitive.decode(data)
		return c.primitive.doubt, err
	case c.form == nil:
		return "only the app's own code can tell whether it can be read", nil
	case !json.Valid(data):
		return "", fmt.Errorf("%s is not JSON", excerpt(data))
	}
	w := conformer{use: Value}
	_, err = w.conform("", c.form, bytes.TrimSpace(data))
	return w.doubt, err
}

// Marshal writes a plain value as the JSON serde does. It gives nil for one that JSON lacks, such as NaN.
func Marshal(v any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	if encoder.SetEscapeHTML(false); encoder.Encode(v) != nil {
		return nil
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func excerpt(text []byte) string { return fmt.Sprintf("%#.60q", text) }
