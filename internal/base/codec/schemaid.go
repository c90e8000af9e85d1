package codec

import (
	"errors"
	"slices"

	"github.com/freshet-go/freshet/serde"
)

// Confluent's serializers can put a schema's id in one of these headers, in place of a prefix to the
// bytes. Their readers prefer it to a prefix, so it must never go on with other bytes than its own.
const (
	keySchemaID   = "__key_schema_id"
	valueSchemaID = "__value_schema_id"
)

func schemaIDName(isKey bool) string {
	if isKey {
		return keySchemaID
	}
	return valueSchemaID
}

// SchemaID returns what the headers hold as the prefix of a key or value, or nil.
func SchemaID(headers []serde.Header, isKey bool) []byte {
	for i := len(headers) - 1; i >= 0; i-- {
		if headers[i].Key == schemaIDName(isKey) {
			return headers[i].Value
		}
	}
	return nil
}

// WithoutSchemaID leaves out the schema id of a key or value. It does not change headers.
func WithoutSchemaID(headers []serde.Header, isKey bool) []serde.Header {
	isID := func(h serde.Header) bool { return h.Key == schemaIDName(isKey) }
	if !slices.ContainsFunc(headers, isID) {
		return headers
	}
	return slices.Clip(slices.DeleteFunc(slices.Clone(headers), isID))
}

// WithoutSchemaIDs leaves out both, for a record in one of our own layouts.
func WithoutSchemaIDs(headers []serde.Header) []serde.Header {
	if len(headers) == 0 {
		return headers
	}
	return WithoutSchemaID(WithoutSchemaID(headers, true), false)
}

// WithSchemaID returns bytes that a Schema Registry serde reads without headers as it reads data with
// those of sc. Its only error is an outage.
func (c *RefCodec) WithSchemaID(sc serde.Context, data []byte) ([]byte, error) {
	id := SchemaID(sc.Headers, sc.IsKey)
	if id == nil || data == nil {
		return data, nil
	}
	whole := slices.Concat(id, data)
	if len(data) == 0 || data[0] > 1 { // no prefix starts so
		return whole, nil
	}
	sc.Headers = nil
	switch _, err := c.DecodeOrNull(&sc, whole, c.New()); {
	case errors.Is(err, serde.ErrOutage):
		return nil, err
	case err != nil: // The header is stale.
		return data, nil
	}
	return whole, nil
}

// ReadsSchemaIDs reports whether s is a Schema Registry serde.
func (s Serde) ReadsSchemaIDs() bool {
	_, pkg := innermost(s.Serde)
	return pkg == "serde/registry"
}

// Verbatim reports whether s takes bytes as they are, so that a program can pass them on unread.
func (s Serde) Verbatim() bool {
	inner, pkg := innermost(s.Serde)
	return pkg == "serde" && (inner == any(serde.Bytes()) || inner == any(serde.String()))
}
