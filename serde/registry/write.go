package registry

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

type writer[T any] struct {
	id     uint32
	encode encoder[T]
}

func (s *wireSerde[T]) Append(c *serde.Context, dst []byte, v T) ([]byte, error) {
	var to destination
	if c != nil {
		if to = (destination{c.Topic, c.IsKey}); len(c.Headers) > 0 {
			c.Headers = codec.WithoutSchemaID(c.Headers, c.IsKey) // Readers would prefer it to the prefix.
		}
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
	subject := s.subjectOf(to)
	if subject == "" {
		return w, fmt.Errorf("no subject for topic %q and record %q: the strategy needs the topic, or a schema with a name or title", to.topic, s.record)
	}
	if !s.client.useLatest {
		if w.encode, err = s.encoder(s.own, to.isKey); err != nil {
			return w, fmt.Errorf("cannot write to subject %q: %w", subject, err)
		}
	}
	found, err := s.schemaToWrite(ctx, to, subject)
	if err != nil {
		return w, err
	}
	if found.Kind != s.own.kind {
		return w, fmt.Errorf("the latest schema of subject %q is %v, not %v", subject, found.Kind, s.own.kind)
	}
	// Protobuf's message indexes count in the registry's spelling.
	if w.id = uint32(found.ID); s.client.useLatest || found.Kind == sr.TypeProtobuf {
		with, err := s.client.complete(ctx, found)
		if err != nil {
			return w, err
		}
		if w.encode, err = s.encoder(with, to.isKey); err != nil {
			return w, fmt.Errorf("cannot write to subject %q: %w", subject, err)
		}
	}
	return w, nil
}

func (s *wireSerde[T]) schemaToWrite(ctx context.Context, to destination, subject string) (stored, error) {
	// The subject's rules bind a writer of any version.
	latest, err := s.client.byVersion(ctx, subject, latestVersion)
	if err != nil && (s.client.useLatest || !isAbsent(err)) {
		return latest, err
	}
	if err := latest.checkWriting(); err != nil || s.client.useLatest {
		return latest, err
	}
	id, err := s.client.idFor(ctx, to, subject, s.own, s.plain)
	if err != nil || (id == latest.ID && contextPrefix(latest.Subject) == contextPrefix(subject)) {
		return latest, err
	}
	// The registry may have added rules of its own.
	found, err := s.client.byID(ctx, subject, schemaID{number: uint32(id)})
	if found.ID, found.Subject = id, beside(found.Subject, subject); err == nil {
		err = found.checkWriting()
	}
	return found, err
}
