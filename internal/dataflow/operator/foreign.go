package operator

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// ForeignJoin is a join of one table's rows to the rows of another that they refer to. A left row
// subscribes, through one topic, at the task that has its foreign key. That task responds through a
// second topic, then and whenever the right row changes.
type ForeignJoin[K, L, FK, R any] struct {
	// Subscriptions and Responses are the topics' full names.
	Subscriptions, Responses string

	Key        serde.Serde[K]
	Left       serde.Serde[L]
	ForeignKey serde.Serde[FK]
	Right      serde.Serde[R]

	Extract func(K, L) (FK, bool)
	// Partition, if set, says where a foreign key's row is.
	Partition func(FK, int32) int32
	// Settle is that of the subscription topic's Destination.
	Settle func(FK, int32, int32) (int32, bool)
	// LeftAlone gives a left row a result with no partner.
	LeftAlone bool
}

// emptyValue marks a response whose right value has no bytes, which the format cannot tell from none.
const emptyValue = "freshet.empty"

// The first hashes, and a sample of the rest, are made twice to find a serde whose bytes vary.
const hashCheckInterval = 64

// subscriber writes the subscription topic.
type subscriber[K, L, FK, R any] struct {
	ForeignJoin[K, L, FK, R]
	op      *task.Op
	keys    *task.Coder[K]
	values  *task.Coder[L]
	foreign *task.Coder[FK]
	sink    task.Sink[FK, []byte]
	hashes  int
	buffer  []byte
}

func (j ForeignJoin[K, L, FK, R]) subscriber(op *task.Op) *subscriber[K, L, FK, R] {
	to := Destination[FK, []byte]{Topic: serde.NewTopic(j.Subscriptions, j.ForeignKey, serde.Bytes()), Partition: j.Partition, Settle: j.Settle, Internal: true}
	return &subscriber[K, L, FK, R]{
		ForeignJoin: j, op: op, sink: Sink(op, to), foreign: task.NewCoder(op, j.ForeignKey, j.Subscriptions+"-fk", true),
		keys: task.NewCoder(op, j.Key, j.Subscriptions+"-pk", true), values: task.NewCoder(op, j.Left, j.Subscriptions+"-vh", false),
	}
}

// reference is a row's foreign key, with its bytes. They are nil if there is none.
type reference[FK any] struct {
	key  FK
	data []byte
}

// refer treats a row whose foreign key cannot be had as one without, so that its old result goes.
func (s *subscriber[K, L, FK, R]) refer(k K, v L, has bool) (ref reference[FK]) {
	if has && s.op.Try(func() error { ref.key, has = s.Extract(k, v); return nil }) && has {
		data, _ := s.foreign.Bytes(ref.key)
		ref.data = bytes.Clone(data)
	}
	return ref
}

func (s *subscriber[K, L, FK, R]) hash(v L, has bool) (layout.RowHash, bool) {
	if !has {
		return layout.RowHash{}, true
	}
	data, ok := s.values.Bytes(v)
	h := layout.HashRow(data)
	if s.hashes++; ok && (s.hashes < hashCheckInterval || s.hashes%hashCheckInterval == 0) {
		if data, ok = s.values.Bytes(v); ok && layout.HashRow(data) != h {
			s.op.Fail(fmt.Errorf("%s: the left table's serde gave two encodings of one value, which would lose results: use one whose bytes do not vary", s.op.Name))
		}
	}
	return h, ok
}

func (s *subscriber[K, L, FK, R]) send(k K, to reference[FK], what layout.Instruction, h layout.RowHash, time int64) {
	if key, ok := s.keys.Bytes(k); ok {
		s.buffer = layout.Subscription{Instruction: what, Hash: h, PrimaryKey: key, Partition: s.op.Partition}.Append(s.buffer[:0])
		s.sink(to.key, s.buffer, task.Meta{Time: time, NullKey: to.data == nil})
	}
}

// Subscribe turns the left table's changes into subscriptions. With prompt, each is answered even if
// there is no match. The result is then right after one round, as a lookup that waits for it needs,
// where otherwise [Resolve] may have to ask again.
func (j ForeignJoin[K, L, FK, R]) Subscribe(op *task.Op, prompt bool) task.Sink[K, store.Change[L]] {
	s := j.subscriber(op)
	return func(k K, c store.Change[L], m task.Meta) {
		if c.Stale {
			op.Drop(task.Late)
			return
		}
		h, ok := s.hash(c.New, c.HasNew)
		if !ok || (!c.HasNew && !c.HasOld) {
			return
		}
		from, to := s.refer(k, c.Old, c.HasOld), s.refer(k, c.New, c.HasNew)
		moved := from.data != nil && (to.data == nil || !bytes.Equal(from.data, to.data))
		switch {
		case !j.LeftAlone && to.data == nil:
			if moved {
				s.send(k, from, layout.UnsubscribeAndAnswer, h, m.Time)
			}
		case moved:
			s.send(k, from, layout.Unsubscribe, h, m.Time)
			s.send(k, to, layout.AlwaysAnswer, h, m.Time)
		case j.LeftAlone || prompt:
			s.send(k, to, layout.AlwaysAnswer, h, m.Time)
		default:
			s.send(k, to, layout.AnswerOnMatch, h, m.Time)
		}
	}
}

// Resolve joins each response to its left row, unless that row has changed since it asked.
// results reads the join's own table.
func Resolve[K, L, FK, R, O any](op *task.Op, j ForeignJoin[K, L, FK, R], left Getter[K, L], results Getter[K, O], f func(K, L, serde.Optional[R]) (O, error), next task.Sink[K, O]) task.Sink[K, []byte] {
	s, nulls, rights := j.subscriber(op), NullsOf[O](), task.NewCoder(op, j.Right, j.Responses, false)
	resolve := func(k K, asked layout.RowHash, value []byte, time int64) {
		row := left(k, layout.Forwarded)
		current, ok := s.hash(row.Value, row.Found)
		var result O
		switch {
		case !ok:
		case current != asked:
			// An inner join's later subscription may go unanswered, and would then leave in place the
			// result that this response was to delete.
			if j.LeftAlone || value != nil || !results(k, layout.Latest).Found {
				return
			}
			if to := s.refer(k, row.Value, row.Found); to.data != nil {
				s.send(k, to, layout.AlwaysAnswer, current, max(time, row.Time))
			} else {
				next(k, result, task.Meta{Time: time, NullValue: true})
			}
		case !row.Found || (value == nil && !j.LeftAlone):
			next(k, result, task.Meta{Time: time, NullValue: true})
		default:
			right, ok := rights.Read(value)
			if ok && op.Try(func() (err error) {
				result, err = f(k, row.Value, serde.Optional[R]{Value: right, Valid: value != nil})
				return err
			}) {
				next(k, result, task.Meta{Time: time, NullValue: nulls.Is(result)})
			}
		}
	}
	return func(k K, data []byte, m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		asked, value, err := layout.ReadResponse(data)
		if err != nil {
			op.Reject(task.Decoding, err)
			return
		}
		headers := op.Headers
		if n := len(headers) - 1; len(value) == 0 && n >= 0 && headers[n].Key == emptyValue {
			op.Headers = slices.Clip(headers[:n])
		} else if len(value) == 0 {
			value = nil
		}
		resolve(k, asked, value, m.Time)
		op.Headers = headers
	}
}

// partitionOf checks the partition that a subscription names, or hashes the key if it names none.
func partitionOf(s layout.Subscription, key []byte, partitions int32) (int32, error) {
	switch {
	case s.Partition >= partitions:
		return 0, fmt.Errorf("a subscription names partition %d, but its table has %d", s.Partition, partitions)
	case s.Partition < 0:
		return record.PartitionFor(key, partitions), nil
	}
	return s.Partition, nil
}
