package registry

import (
	"context"
	"fmt"
	"hash/crc32"
	"reflect"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/serde"
)

type (
	encoder[T any] func(dst []byte, v T) ([]byte, error)
	decoder[T any] func(payload []byte) (T, error)
)

// format is what differs between Avro, Protobuf and JSON Schema.
type format[T any] struct {
	own schema
	// plain is own as a person would register it. See [Client.idFor].
	plain  schema
	record string // the name that a Strategy gets
	// outline is the part of own that shapes the bytes, if the format resolves changes by itself.
	outline string
	// encoder prepares to write T with a schema: own, or one from the registry.
	encoder func(s schema, isKey bool) (encoder[T], error)
	// decoder prepares to read T from what a schema wrote.
	decoder func(writer schema) (decoder[T], error)
}

// wireSerde frames a format's payloads, and keeps what it learns from the registry.
type wireSerde[T any] struct {
	format[T]
	client  *Client
	subject Strategy // nil for the client's
	writers cache[destination, writer[T]]
	readers cache[destination, *cache[schemaID, decoder[T]]] // An id's meaning depends on the subject.
}

func newWireSerde[T any](c *Client, o options, f format[T]) serde.Serde[T] {
	s := &wireSerde[T]{format: f, client: c, subject: o.subject}
	s.writers.limit, s.readers.limit = maxTopics, maxTopics
	return s
}

// Format is for the upgrade check. Only JSON shows its fields. The others have a fingerprint, since
// a key's bytes change with its schema.
func (s *wireSerde[T]) Format() (string, reflect.Type) {
	if s.own.kind == sr.TypeJSON {
		return "JSONSchema", reflect.TypeFor[T]()
	}
	name := map[sr.SchemaType]string{sr.TypeAvro: "Avro", sr.TypeProtobuf: "Protobuf"}[s.own.kind]
	if s.client == nil || s.client.useLatest {
		return name, nil
	}
	return fmt.Sprintf("%s/%08x", name, crc32.ChecksumIEEE([]byte(s.outline))), nil
}

type destination struct {
	topic string
	isKey bool
}

// subjectOf returns "" if the strategy lacks what it needs.
func (s *wireSerde[T]) subjectOf(to destination) string {
	strategy := s.subject
	if strategy == nil {
		strategy = s.client.strategies[to.isKey]
	}
	if subject := strategy(to.topic, s.record, to.isKey); subject != TopicName("", "", to.isKey) {
		return subject
	}
	return ""
}

func contextOf(c *serde.Context) context.Context {
	if c == nil || c.Context == nil {
		return context.Background()
	}
	return c.Context
}
