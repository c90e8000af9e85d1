package globalstate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// keyedRows is the layout of one topic. It stores each key as its tables' serdes write it, so that
// Get finds it however its producer spelled it. Where they cannot read it or disagree, it stays as it is.
type keyedRows struct {
	log      *slog.Logger
	context  serde.Context
	spellers []*speller
	// values is a value serde, if all are Schema Registry's. A schema id in a header is then stored too.
	values *codec.RefCodec
}

// speller is one table's key serde.
type speller struct {
	codec.RefCodec
	exact, readsIDs bool
	key             codec.Ref
	buffer          []byte
}

func (k *keyedRows) add(key, value codec.Serde) {
	if !value.ReadsSchemaIDs() {
		k.values = nil
	} else if len(k.spellers) == 0 {
		k.values = new(value.Codec())
	}
	k.spellers = append(k.spellers, &speller{RefCodec: key.Codec(), exact: key.Exact(), readsIDs: key.ReadsSchemaIDs(), key: key.Type.New()})
}

func (k *keyedRows) begin(ctx context.Context) { k.context.Context = ctx }

func (k *keyedRows) Apply(p *state.Partition, r *record.Record) error {
	if r.Key == nil {
		return nil
	}
	row := record.Record{Key: r.Key, Value: r.Value, Time: r.Time}
	if k.values != nil {
		var err error
		sc := serde.Context{Context: k.context.Context, Topic: k.context.Topic, Headers: r.Headers}
		if row.Value, err = k.values.WithSchemaID(sc, r.Value); err != nil {
			return err
		}
	}
	var key []byte
	for i, s := range k.spellers {
		own, err := s.spell(&k.context, r.Key, r.Headers)
		if err != nil {
			return err
		}
		if i > 0 && !bytes.Equal(own, key) {
			return state.KeyValue{}.Apply(p, &row)
		}
		key = own
	}
	if !bytes.Equal(key, r.Key) {
		p.Delete(r.Key) // An earlier release kept the row under the topic's spelling.
	}
	row.Key = key
	return state.KeyValue{}.Apply(p, &row)
}

// spell returns nil for a null key. It fails only for an outage, or if the context has ended.
func (s *speller) spell(sc *serde.Context, key []byte, headers []serde.Header) ([]byte, error) {
	if s.exact {
		return key, nil
	}
	if sc.Headers = nil; s.readsIDs {
		sc.Headers = headers
	}
	null, err := s.DecodeOrNull(sc, key, s.key)
	if null {
		return nil, nil
	}
	if err == nil {
		if s.buffer, err = s.Append(sc, s.buffer[:0], s.key); err == nil {
			return s.buffer, nil
		}
	}
	if errors.Is(err, serde.ErrOutage) {
		return nil, err
	}
	return key, sc.Context.Err()
}

// waitOut applies a record again until a key serde's outage is over.
func (k *keyedRows) waitOut(ctx context.Context, at record.Position, _ error, again func() error) error {
	err := retry.Policy{
		Wait: 50 * time.Millisecond, MaxWait: 3 * time.Second,
		Retriable: func(err error) bool { return errors.Is(err, serde.ErrOutage) },
		OnRetry: func(err error, _ int64) {
			k.log.Warn("a global table waits out an outage", "topic", at.Topic, "partition", at.Partition, "offset", at.Offset, "error", err)
		},
	}.Do(ctx, again)
	return cmp.Or(ctx.Err(), err)
}
