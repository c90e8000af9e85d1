package operator

import (
	"context"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

// Partitioner is a user's choice of a key's partition among n.
type Partitioner func(k Ref, n int32) int32

// Settler has the last word on the partition, among n, that was picked for a key. It reports false
// if the record must not be written.
type Settler func(k Ref, partition, n int32) (int32, bool)

// Rule is the way in which a topic's keys are placed. It makes a Placer for one goroutine, whose
// serde is told that topic's name.
type Rule func(ctx context.Context, topic string) Placer

// Placer returns a key's partition among n, and its bytes, which are valid until the next call and
// nil for a null.
type Placer func(k Ref, n int32) (partition int32, key []byte, err error)

// NewRule places keys by choose, or if that is nil by the murmur2 hash of their bytes.
func NewRule(s codec.Serde, choose Partitioner) Rule {
	keys := s.Codec()
	return func(ctx context.Context, topic string) Placer {
		sc := &serde.Context{Context: ctx, Topic: topic, IsKey: true}
		var buffer []byte
		return func(k Ref, n int32) (partition int32, key []byte, err error) {
			if keys.IsNull(k) {
				return 0, nil, nil
			}
			sc.Headers = nil
			if buffer, err = keys.Append(sc, buffer[:0], k); err != nil {
				return 0, nil, fmt.Errorf("encoding the key for %s: %w", topic, err)
			}
			if choose == nil {
				return record.PartitionFor(buffer, n), buffer, nil
			}
			partition, err = askPartitioner(choose, k, n, topic)
			return partition, buffer, err
		}
	}
}

// SourcePlacer returns a [graph.Source.NewPlacer] that decodes each key for choose.
func SourcePlacer(key codec.Serde, choose Partitioner) func(context.Context, string) task.Placer {
	return func(ctx context.Context, topic string) task.Placer {
		keys, k, sc := key.Codec(), key.Type.New(), &serde.Context{Context: ctx, Topic: topic, IsKey: true}
		return func(r *record.Record, n int32) (int32, error) {
			sc.Headers = r.Headers
			if err := keys.Decode(sc, r.Key, k); err != nil {
				return 0, err
			}
			return askPartitioner(choose, k, n, topic)
		}
	}
}

func askPartitioner(choose Partitioner, k Ref, n int32, topic string) (partition int32, err error) {
	defer codec.Recover(&err)
	if partition = choose(k, n); partition < 0 || partition >= n {
		err = fmt.Errorf("the partitioner chose %d, but topic %s has partitions 0 to %d", partition, topic, n-1)
	}
	return partition, err
}

// Through returns the rule that places each key where r places another that is made of it. convert
// returns what makes those, for one goroutine.
func (r Rule) Through(convert func() func(k Ref) Ref) Rule {
	return func(ctx context.Context, topic string) Placer {
		place, f := r(ctx, topic), convert()
		return func(k Ref, n int32) (int32, []byte, error) { return place(f(k), n) }
	}
}
