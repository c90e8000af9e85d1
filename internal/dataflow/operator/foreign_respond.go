package operator

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// Responder is the right table's part of a foreign-key join, for one task.
type Responder struct {
	op    *task.Op
	part  *state.Partition
	right RefGetter
	topic string

	subscribers *keyGroups // shared with the join's other responder

	foreign, values   *task.RefCoder
	subscribed, keyed *task.RefCoder // a primary key within a subscription, and as a response's key
	partitions        int32
	place, response   []byte
	key, row          Ref
}

// Responder answers from the right table, and keeps the subscriptions in part.
func (j ForeignJoin) Responder(op *task.Op, part *state.Partition, right RefGetter) *Responder {
	return &Responder{
		op: op, part: part, right: right, topic: j.Responses, key: j.Key.Type.New(), row: j.Right.Type.New(),
		subscribers: task.Shared(op.Task, "subscribers "+j.Subscriptions, func() *keyGroups { return &keyGroups{part: part} }),
		foreign:     task.NewRefCoder(op, j.ForeignKey, j.Subscriptions+"-fk", true), subscribed: task.NewRefCoder(op, j.Key, j.Subscriptions+"-pk", true),
		keyed: task.NewRefCoder(op, j.Key, j.Responses, true), values: task.NewRefCoder(op, j.Right, j.Responses, false),
	}
}

// prefix sets place to what the store's keys for a foreign key start with.
func (r *Responder) prefix(fk Ref) bool {
	key, ok := r.foreign.Bytes(fk)
	r.place = append(binary.BigEndian.AppendUint32(r.place[:0], uint32(len(key))), key...)
	return ok
}

// Subscription stores or removes one, which it gets as bytes, and answers it as it asks.
func (r *Responder) Subscription(fk, subscription Ref, m task.Meta) {
	data := *subscription.(*[]byte)
	s, err := layout.ReadSubscription(data)
	if err != nil {
		r.op.Reject(task.Decoding, err)
		return
	}
	var found bool
	switch {
	case m.NullKey && s.Instruction != layout.AlwaysAnswer:
		r.op.Drop(task.NullKey)
		return
	case m.NullKey:
	case !r.keep(fk, s, data, m.Time) || s.Instruction == layout.Unsubscribe:
		return
	default:
		// A row that is only in the cache may be deleted there, and no change would then withdraw the answer.
		var time int64
		if time, found = r.right(fk, layout.Forwarded, r.row); found {
			m.Time = max(m.Time, time)
		}
	}
	if !found && s.Instruction == layout.AnswerOnMatch {
		return
	}
	if value, ok := r.encode(r.row, found && s.Instruction != layout.UnsubscribeAndAnswer); ok {
		r.respond(s, value, m.Time)
	}
}

func (r *Responder) keep(fk Ref, s layout.Subscription, data []byte, time int64) bool {
	if !r.prefix(fk) {
		return false
	}
	prefix := len(r.place)
	if r.place = append(r.place, s.PrimaryKey...); s.Instruction <= layout.UnsubscribeAndAnswer {
		r.part.Delete(r.place)
		r.part.Log(r.place, nil, time, nil)
		r.subscribers.changed(r.place[:prefix], r.place, false)
	} else if fitsChangelog(r.op, r.part.Logged(), len(r.place)+len(data), r.op.Headers) {
		state.PutValue(r.part, r.place, data, time)
		r.part.Log(r.place, data, time, r.op.Headers)
		r.subscribers.changed(r.place[:prefix], r.place, true)
	}
	return r.op.Check(r.part.Err())
}

// Change answers every row that refers to the one that changed.
func (r *Responder) Change(fk Ref, c RefChange, m task.Meta) {
	if c.Stale {
		r.op.Drop(task.Late)
		return
	}
	value, ok := r.encode(c.New, c.HasNew)
	if !ok || !r.prefix(fk) {
		return
	}
	for _, stored := range r.subscribers.from(r.place, r.place) {
		data, _ := state.SplitValue(stored)
		s, err := layout.ReadSubscription(bytes.Clone(data)) // A serde may keep the key's bytes.
		if !r.op.Check(err) {
			break
		}
		r.respond(s, value, m.Time)
	}
	r.op.Check(r.part.Err())
}

func (r *Responder) encode(v Ref, has bool) ([]byte, bool) {
	if !has {
		return nil, true
	}
	return r.values.Bytes(v)
}

func (r *Responder) respond(s layout.Subscription, value []byte, time int64) {
	if _, ok := r.subscribed.Read(s.PrimaryKey, r.key); !ok {
		return
	}
	key, ok := r.keyed.Bytes(r.key)
	var err error
	if r.partitions == 0 {
		r.partitions, err = r.op.Partitions(r.topic)
	}
	if !r.op.Check(err) || !ok {
		return
	}
	to := record.TopicPartition{Topic: r.topic}
	if to.Partition, err = partitionOf(s, key, r.partitions); err != nil {
		r.op.Reject(task.Decoding, err)
		return
	}
	headers := codec.WithoutSchemaIDs(r.op.Headers)
	if value != nil && len(value) == 0 {
		headers = append(slices.Clip(headers), serde.Header{Key: emptyValue})
	}
	r.response = layout.AppendResponse(r.response[:0], s.Hash, value)
	r.op.Produce(to, key, r.response, headers, time)
}
