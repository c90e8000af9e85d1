package registry

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"reflect"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/serde"
)

// A record starts with a zero byte and its schema's id, 4 bytes big-endian.
const headerSize = 5

type (
	encoder[T any] func(dst []byte, v T) ([]byte, error)
	decoder[T any] func(payload []byte) (T, error)
)

// format is what differs between Avro, Protobuf and JSON Schema.
type format[T any] struct {
	own    schema
	record string // the name that a Strategy gets
	// outline is the part of own that shapes the bytes, if the format resolves changes by itself.
	outline string
	// encoder prepares to write T with a schema: own, or the subject's latest.
	encoder func(s schema, isKey bool) (encoder[T], error)
	// decoder prepares to read T from what a schema wrote.
	decoder func(writer schema) (decoder[T], error)
}

// wireSerde frames a format's payloads, and keeps what it learns from the registry.
type wireSerde[T any] struct {
	format[T]
	client   *Client
	subject  Strategy // nil for the client's
	writers  cache[destination, writer[T]]
	decoders cache[uint32, decoder[T]]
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

type writer[T any] struct {
	id     uint32
	encode encoder[T]
}

func (s *wireSerde[T]) Append(c *serde.Context, dst []byte, v T) ([]byte, error) {
	var to destination
	if c != nil {
		to = destination{c.Topic, c.IsKey}
	}
	w, ok := s.writers.peek(to)
	if !ok {
		var err error
		ctx := contextOf(c)
		if w, err = s.writers.get(ctx, to, func() (writer[T], error) { return s.newWriter(ctx, to) }); err != nil {
			// No record could be written, so skipping this one would only lose it.
			return dst, serde.Outage(err)
		}
	}
	out, err := w.encode(binary.BigEndian.AppendUint32(append(dst, 0), w.id), v)
	if err != nil {
		return dst, fmt.Errorf("the value does not fit schema %d: %w", w.id, err)
	}
	return out, nil
}

func (s *wireSerde[T]) newWriter(ctx context.Context, to destination) (w writer[T], err error) {
	strategy := s.subject
	if strategy == nil {
		strategy = s.client.strategies[to.isKey]
	}
	subject := strategy(to.topic, s.record, to.isKey)
	if subject == "" || subject == TopicName("", "", to.isKey) {
		return w, fmt.Errorf("no subject for topic %q and record %q: the strategy needs the topic, or a schema with a name or title", to.topic, s.record)
	}
	with := s.own
	if s.client.useLatest {
		if w.id, with, err = s.client.latest(ctx, subject); err != nil {
			return w, err
		}
		if with.kind != s.own.kind {
			return w, fmt.Errorf("the latest schema of subject %q is %v, not %v", subject, with.kind, s.own.kind)
		}
	}
	if w.encode, err = s.encoder(with, to.isKey); err != nil {
		return w, fmt.Errorf("cannot write to subject %q: %w", subject, err)
	}
	if !s.client.useLatest {
		w.id, err = s.client.idOf(ctx, subject, s.own)
	}
	return w, err
}

func (s *wireSerde[T]) Decode(c *serde.Context, data []byte) (v T, err error) {
	if len(data) < headerSize {
		return v, fmt.Errorf("%d bytes are too few for Schema Registry's format: check that the writer uses it", len(data))
	}
	if data[0] != 0 {
		return v, fmt.Errorf("the magic byte is %#02x, but Schema Registry's is 0: check that the writer uses it", data[0])
	}
	id := binary.BigEndian.Uint32(data[1:])
	decode, ok := s.decoders.peek(id)
	if !ok {
		ctx := contextOf(c)
		if decode, err = s.decoders.get(ctx, id, func() (decoder[T], error) { return s.newDecoder(ctx, id) }); err != nil {
			if isUnknownID(err) {
				return v, err
			}
			return v, serde.Outage(err)
		}
	}
	got, err := decode(data[headerSize:])
	if err != nil {
		return v, fmt.Errorf("cannot read a record of schema %d: %w", id, err)
	}
	return got, nil
}

// newDecoder gives a decoder that always fails for a schema that T cannot be read from, so that
// the verdict is cached too.
func (s *wireSerde[T]) newDecoder(ctx context.Context, id uint32) (decoder[T], error) {
	from, err := s.client.byID(ctx, id, s.own.kind != sr.TypeProtobuf)
	if err != nil {
		return nil, err
	}
	if from.kind != s.own.kind {
		return failing[T](fmt.Errorf("it is %v, but the serde reads %v", from.kind, s.own.kind)), nil
	}
	decode, err := s.decoder(from)
	if err != nil {
		decode = failing[T](err)
	}
	return decode, nil
}

func failing[T any](err error) decoder[T] {
	return func([]byte) (v T, _ error) { return v, err }
}

func contextOf(c *serde.Context) context.Context {
	if c == nil || c.Context == nil {
		return context.Background()
	}
	return c.Context
}
