package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/serde"
)

// Avro writes T with the given schema, and reads records of any schema that Avro's rules resolve to it. A
// symbol or union branch that the given schema lacks fails only the records that use it. An empty schema is
// derived from T. Go types map as in [github.com/twmb/avro]: struct fields match by their `avro:"name"` tags,
// and a pointer is a union with null.
func Avro[T any](c *Client, schemaText string, opts ...Option) (serde.Serde[T], error) {
	o := newOptions(opts)
	if o.validate {
		return nil, errValidate
	}
	if schemaText == "" {
		derived, err := avro.SchemaFor[T]()
		if err != nil {
			return nil, fmt.Errorf("cannot derive an Avro schema, so pass one: %w", err)
		}
		schemaText = derived.String()
	}
	own := schema{sr.TypeAvro, schemaText, o.references}
	reader, err := parseAvro(own)
	if err != nil {
		return nil, err
	}
	if err := checkFields[T](reader); err != nil {
		return nil, err
	}
	return newWireSerde(c, o, format[T]{
		own:     own,
		plain:   own,
		record:  avroName(reader.Root()),
		outline: string(reader.Canonical()),
		encoder: avroEncoder[T],
		decoder: func(writer schema) (decoder[T], error) { return avroDecoder[T](writer, reader) },
	}), nil
}

// checkFields finds a struct that lacks a field of its schema, and so would fail every record. It
// decodes zeros, which are each Avro type's least value; records inside arrays, maps and a union's
// later branches stay unchecked.
func checkFields[T any](s *avro.Schema) error {
	_, err := s.Decode(make([]byte, 4096), new(T))
	if err != nil && strings.Contains(err.Error(), "missing field") {
		return fmt.Errorf("the Go type does not fit the Avro schema, so check its avro tags: %w", err)
	}
	return nil
}

func avroName(n *avro.SchemaNode) string {
	if n.Namespace == "" || strings.Contains(n.Name, ".") {
		return n.Name
	}
	return n.Namespace + "." + n.Name
}

// hasType reports whether n, or a schema inside it, is of the given type.
func hasType(n avro.SchemaNode, name string) bool {
	return n.Type == name ||
		n.Items != nil && hasType(*n.Items, name) ||
		n.Values != nil && hasType(*n.Values, name) ||
		slices.ContainsFunc(n.Branches, func(b avro.SchemaNode) bool { return hasType(b, name) }) ||
		slices.ContainsFunc(n.Fields, func(f avro.SchemaField) bool { return hasType(f.Type, name) })
}

func avroEncoder[T any](s schema, isKey bool) (encoder[T], error) {
	parsed, err := parseAvro(s)
	if err != nil {
		return nil, err
	}
	root := parsed.Root()
	if isKey && hasType(*root, "map") {
		return nil, errors.New("a key's schema must not have a map, since equal maps do not give equal bytes: use an array")
	}
	encode := func(dst []byte, v T) ([]byte, error) { return parsed.AppendEncode(dst, &v) }
	if root.Type != "bytes" {
		return encode, nil
	}
	// In Confluent's format, a value that is only bytes goes without its length.
	return func(dst []byte, v T) ([]byte, error) {
		out, err := encode(dst, v)
		if err != nil {
			return nil, err
		}
		_, size := binary.Varint(out[len(dst):])
		return slices.Delete(out, len(dst), len(dst)+size), nil
	}, nil
}

func avroDecoder[T any](from schema, reader *avro.Schema) (decoder[T], error) {
	writer, err := parseWriterAvro(from)
	if err != nil {
		return nil, err
	}
	root := writer.Root()
	resolved, mismatch := avro.Resolve(writer, reader)
	var layout *shape
	if mismatch != nil || hasType(*root, "array") || hasType(*root, "map") {
		if layout, err = newShape(root, "", map[string]*shape{}); err != nil {
			return nil, err
		}
	}
	var readable *narrowing
	if mismatch != nil {
		if readable, resolved = narrow(layout, reader); resolved == nil {
			return nil, fmt.Errorf("it does not resolve to the serde's schema: %w", mismatch)
		}
	}
	onlyBytes := root.Type == "bytes"
	return func(payload []byte) (v T, err error) {
		if layout != nil {
			if err := layout.check(payload); err != nil {
				return v, err
			}
		}
		if readable != nil {
			if payload, err = readable.rewrite(payload); err != nil {
				return v, fmt.Errorf("it does not resolve to the serde's schema: %w", err)
			}
		}
		if onlyBytes {
			payload = append(binary.AppendVarint(nil, int64(len(payload))), payload...)
		}
		rest, err := resolved.Decode(payload, &v)
		if err == nil && len(rest) > 0 {
			err = fmt.Errorf("%d bytes follow the value", len(rest))
		}
		return v, err
	}, nil
}
