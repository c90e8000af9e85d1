package operator

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// ForeignJoin is a join of one table's rows to the rows of another that they refer to. A left row
// subscribes, through one topic, at the task that has its foreign key. That task responds through a
// second topic, then and whenever the right row changes.
type ForeignJoin struct {
	// Subscriptions and Responses are the topics' full names.
	Subscriptions, Responses string

	Key, Left, ForeignKey, Right codec.Serde

	// Extract assigns the foreign key of a left row, if that has one.
	Extract func(k, left, foreignKey Ref) bool
	// Partition, if set, says where a foreign key's row is.
	Partition Partitioner
	// Settle is that of the subscription topic's Destination.
	Settle Settler
	// LeftAlone gives a left row a result with no partner.
	LeftAlone bool
}

// emptyValue marks a response whose right value has no bytes, which the format cannot tell from none.
const emptyValue = "freshet.empty"

// The first hashes, and a sample of the rest, are made twice to find a serde whose bytes vary.
const hashCheckInterval = 64

// subscriber writes the subscription topic.
type subscriber struct {
	ForeignJoin
	op                    *task.Op
	keys, values, foreign *task.RefCoder
	sink                  RefSink
	hashes                int
	sent                  *sentRows
	buffer                []byte
}

func (j ForeignJoin) subscriber(op *task.Op) *subscriber {
	to := Destination{Topic: j.Subscriptions, Key: j.ForeignKey, Value: codec.SerdeOf(serde.Bytes()), Partition: j.Partition, Settle: j.Settle, Internal: true}
	return &subscriber{
		ForeignJoin: j, op: op, sink: Sink(op, to), foreign: task.NewRefCoder(op, j.ForeignKey, j.Subscriptions+"-fk", true),
		keys: task.NewRefCoder(op, j.Key, j.Subscriptions+"-pk", true), values: task.NewRefCoder(op, j.Left, j.Subscriptions+"-vh", false),
		sent: task.Shared(op.Task, "subscribed "+j.Subscriptions, func() *sentRows { return new(sentRows) }),
	}
}

// reference is a row's foreign key, with its bytes. They are nil if there is none.
type reference struct {
	key  Ref
	data []byte
}

// refer puts a row's foreign key in a variable. It treats a row whose foreign key cannot be had as
// one without, so that its old result goes.
func (s *subscriber) refer(k, v Ref, has bool, into Ref) reference {
	s.foreign.Clear(into)
	ref := reference{key: into}
	if has && s.op.Try(func() error { has = s.Extract(k, v, into); return nil }) && has {
		data, _ := s.foreign.Bytes(into)
		ref.data = bytes.Clone(data)
	}
	return ref
}

func (s *subscriber) hash(v Ref, has bool) (layout.RowHash, bool) {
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

func (s *subscriber) send(k Ref, to reference, what layout.Instruction, h layout.RowHash, time int64) {
	if key, ok := s.keys.Bytes(k); ok {
		s.buffer = layout.Subscription{Instruction: what, Hash: h, PrimaryKey: key, Partition: s.op.Partition}.Append(s.buffer[:0])
		s.sink(to.key, &s.buffer, task.Meta{Time: time, NullKey: to.data == nil})
		s.sent.add(key, h)
	}
}

// hasSent reports whether the row is known to have subscribed with that hash.
func (s *subscriber) hasSent(k Ref, h layout.RowHash) bool {
	key, ok := s.keys.Bytes(k)
	return !ok || s.sent.has(key, h)
}

// Subscribe turns the left table's changes into subscriptions. With prompt, each is answered even if
// there is no match. The result is then right after one round, as a lookup that waits for it needs,
// where otherwise [ForeignJoin.Resolve] may have to ask again.
func (j ForeignJoin) Subscribe(op *task.Op, prompt bool) ChangeSink {
	s, oldKey, newKey := j.subscriber(op), j.ForeignKey.Type.New(), j.ForeignKey.Type.New()
	return func(k Ref, c RefChange, m task.Meta) {
		if c.Stale {
			op.Drop(task.Late)
			return
		}
		h, ok := s.hash(c.New, c.HasNew)
		if !ok || (!c.HasNew && !c.HasOld) {
			return
		}
		from, to := s.refer(k, c.Old, c.HasOld, oldKey), s.refer(k, c.New, c.HasNew, newKey)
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
// joined reads the join's own table, whose values are results. The input's values are bytes.
func (j ForeignJoin) Resolve(op *task.Op, left, joined RefGetter, f RefJoiner, results *codec.Type, next RefSink) RefSink {
	s, rights := j.subscriber(op), task.NewRefCoder(op, j.Right, j.Responses, false)
	row, right, foreignKey, result := s.values.New(), rights.New(), s.foreign.New(), results.New()
	resolve := func(k Ref, asked layout.RowHash, value []byte, time int64) {
		rowTime, found := left(k, layout.Forwarded, row)
		current, ok := s.hash(row, found)
		switch {
		case !ok:
		case current != asked:
			// An inner join's later subscription may go unanswered, and would then leave in place the
			// result that this response was to delete.
			deletes := false
			if !j.LeftAlone && value == nil {
				_, deletes = joined(k, layout.Latest, result)
			}
			// The row itself may be the same, and only its encoding new, as when its type has gained a field.
			// No later subscription is then on its way.
			if !deletes && (!found || s.hasSent(k, current)) {
				return
			}
			if value != nil && rowTime >= 0 {
				time = rowTime // The answer brings the time of the row that this one refers to now.
			}
			if to := s.refer(k, row, found, foreignKey); to.data != nil || j.LeftAlone {
				s.send(k, to, layout.AlwaysAnswer, current, max(time, rowTime))
			} else if deletes {
				next(k, results.Zero, task.Meta{Time: time, NullValue: true})
			}
		case !found || (value == nil && !j.LeftAlone):
			next(k, results.Zero, task.Meta{Time: time, NullValue: true})
		default:
			if _, ok := rights.Read(value, right); ok && op.Try(func() error { return f(k, row, side(right, value != nil), result) }) {
				next(k, result, task.Meta{Time: time, NullValue: results.IsNull(result)})
			}
		}
	}
	return func(k, response Ref, m task.Meta) {
		if DropsNull(op, m) {
			return
		}
		asked, value, err := layout.ReadResponse(*response.(*[]byte))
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
