package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

func (s *wireSerde[T]) Decode(c *serde.Context, data []byte) (T, error) {
	if c != nil && len(c.Headers) > 0 {
		if prefix := codec.SchemaID(c.Headers, c.IsKey); prefix != nil {
			return s.decodeByHeader(c, prefix, data)
		}
	}
	return s.decode(c, data)
}

func (s *wireSerde[T]) decodeByHeader(c *serde.Context, prefix, data []byte) (v T, err error) {
	if _, _, err = cutID(prefix); err == nil {
		v, err = s.decode(c, slices.Concat(prefix, data))
	}
	if err == nil || errors.Is(err, serde.ErrOutage) || errors.Is(err, serde.ErrNull) {
		return v, err
	}
	// The header may be stale: Java's Kafka Streams passes it on with bytes that it has encoded anew.
	if v, err := s.decode(c, data); err == nil || errors.Is(err, serde.ErrOutage) {
		return v, err
	}
	return v, fmt.Errorf("by the schema id in its header: %w", err)
}

func (s *wireSerde[T]) decode(c *serde.Context, data []byte) (v T, err error) {
	id, payload, err := cutID(data)
	if err != nil {
		return v, err
	}
	decode, err := s.decoderFor(c, id)
	if err != nil {
		if !isUnknownID(err) {
			err = serde.Outage(err)
		}
		return v, err
	}
	got, err := decode(payload)
	if err != nil {
		return v, fmt.Errorf("cannot read a record of schema %v: %w", id, err)
	}
	return got, nil
}

func (s *wireSerde[T]) decoderFor(c *serde.Context, id schemaID) (_ decoder[T], err error) {
	var from destination
	if c != nil {
		from = destination{c.Topic, c.IsKey}
	}
	decoders, ok := s.readers.peek(from)
	if !ok {
		create := func() (*cache[schemaID, decoder[T]], error) { return &cache[schemaID, decoder[T]]{limit: maxIDs}, nil }
		if decoders, err = s.readers.get(contextOf(c), from, create); err != nil {
			return nil, err
		}
	}
	if decode, ok := decoders.peek(id); ok {
		return decode, nil
	}
	ctx := contextOf(c)
	return decoders.get(ctx, id, func() (decoder[T], error) { return s.newDecoder(ctx, s.subjectOf(from), id) })
}

// newDecoder gives a decoder that always fails for a schema that T cannot be read from, so that
// the verdict is cached too.
func (s *wireSerde[T]) newDecoder(ctx context.Context, subject string, id schemaID) (decoder[T], error) {
	found, err := s.client.byID(ctx, subject, id)
	if err != nil {
		return nil, err
	}
	if found.Kind != s.own.kind {
		return failing[T](fmt.Errorf("it is %v, but the serde reads %v", found.Kind, s.own.kind)), nil
	}
	if err = found.checkReading(); err == nil && s.client.migrates && subject != "" {
		err = s.client.checkMigration(ctx, subject, found)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read records of schema %v: %w", id, err)
	}
	from, err := s.client.complete(ctx, found)
	if err != nil {
		return nil, err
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
