package operator

import (
	"context"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// Rule is the way in which a topic's keys are placed. It makes a Placer for one goroutine, whose
// serde is told that topic's name.
type Rule[K any] func(ctx context.Context, topic string) Placer[K]

// Placer returns a key's partition among n, and its bytes, which are valid until the next call and
// nil for a null.
type Placer[K any] func(k K, n int32) (partition int32, key []byte, err error)

// NewRule places keys by choose, or if that is nil by the murmur2 hash of their bytes.
func NewRule[K any](s serde.Serde[K], choose func(K, int32) int32) Rule[K] {
	keys := codec.New(s)
	return func(ctx context.Context, topic string) Placer[K] {
		sc := &serde.Context{Context: ctx, Topic: topic, IsKey: true}
		var buffer []byte
		return func(k K, n int32) (partition int32, key []byte, err error) {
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

func askPartitioner[K any](choose func(K, int32) int32, k K, n int32, topic string) (partition int32, err error) {
	defer codec.Recover(&err)
	if partition = choose(k, n); partition < 0 || partition >= n {
		err = fmt.Errorf("the partitioner chose %d, but topic %s has partitions 0 to %d", partition, topic, n-1)
	}
	return partition, err
}

// Through returns the rule that places each key where r places what f makes of it.
func Through[K, K2 any](r Rule[K2], f func(K) K2) Rule[K] {
	return func(ctx context.Context, topic string) Placer[K] {
		place := r(ctx, topic)
		return func(k K, n int32) (int32, []byte, error) { return place(f(k), n) }
	}
}
