package streams

import (
	"reflect"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// SortByTime passes each task's records on in order of event time, and so each key's. A record waits,
// in a store of that name, until event time is the grace period past it. One that comes after its turn
// is dropped as late. The grace period has to cover only the disorder within one input partition.
//
// The stream is repartitioned if its key has changed. It takes [TieBreak], [KeySerde], [ValueSerde],
// and the options of stores and of [Stream.Repartition].
func (s Stream[K, V]) SortByTime(name string, grace time.Duration, opts ...Option) Stream[K, V] {
	return Stream[K, V]{plain: s.plain.sortByTime(name, grace, opts)}
}

func (s *stream) sortByTime(name string, grace time.Duration, opts []Option) *stream {
	c := s.call("SortByTime", opts, true)
	s = s.with(keySerde(c, s.key), valueSerde(c, s.value)).keyed(c, name)
	order := s.order(c, name, grace)
	at := add(c, name, s.types.Records, func(op *task.Op, out graph.Outputs) operator.RefSink {
		return operator.NewSorter(op, order).Start(s.types.Records.Next(out))
	}, s.at)
	sorts(at, order)
	c.b.graph.Copartition(at.node)
	return s.from(at)
}

// TieBreak orders records with the same time by a rank, lowest first, for [Stream.SortByTime], [Detect]
// and a processor with [NewTimers]. They otherwise keep the order of their arrival, which can vary if
// they come from several partitions. A record then waits until event time has passed its own.
func TieBreak[K, V any](rank func(K, V) int) Option {
	return Option{"TieBreak", callback{rank, func(k, v ref) int { return rank(*k.(*K), *v.(*V)) }}}
}

// Grace makes [Detect], or a processor with [NewTimers], wait that long for records that are out of
// order within their input partition. The default is 0.
func Grace(d time.Duration) Option { return Option{"Grace", d} }

// order describes the sorting of a stream whose serdes are resolved, in a store of that name.
func (s *stream) order(c *call, store string, grace time.Duration) operator.SortConfig {
	if err := checkWindowSpan("the grace period", grace, 0); err != nil {
		c.fail("%w", err)
	}
	rank, given := callbackOf[func(k, v ref) int](c, "TieBreak", []reflect.Type{s.types.Key.Reflect, s.types.Value.Reflect}, reflect.TypeFor[int]())
	c.need(!given || rank != nil)
	spec := layout.SortBuffer(store)
	configureStore(c, spec, s.key, s.value)
	migrateStore(c, spec, s.value, false)
	return operator.SortConfig{Store: spec, Key: s.key, Value: s.value, Grace: grace.Milliseconds(), Rank: rank}
}

// orderFor is order for an operator that does more than sort.
func (s *stream) orderFor(c *call, name string) operator.SortConfig {
	if name == "" {
		c.fail("the name is empty")
	}
	grace, _ := option[time.Duration](c, "Grace")
	return s.order(c, name+"-buffer", grace)
}

// sorts says that a node holds its records until their turn.
func sorts(p port, order operator.SortConfig) {
	p.node.Hold(order.Grace+1, order.Grace)
	owns(p, order.Store)
}
