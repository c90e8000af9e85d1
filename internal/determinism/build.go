package main

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Each further pair of types would compile the operators again.
type (
	windowed      = streams.Windowed[string]
	stream        = streams.Stream[string, int64]
	table         = streams.Table[string, int64]
	windowedTable = streams.Table[windowed, int64]
	optional      = serde.Optional[int64]
)

// part is a node as the DSL has it. The node's sort says which field that is.
type part struct {
	stream   stream
	table    table
	windowed windowedTable
	global   streams.GlobalTable[string, int64]
	// second gives the node's second output.
	second func() stream
	// store is set if it holds the node's result too.
	store *streams.Store[string, int64]
}

// app is a model's topology, in which every node also writes its result to a topic.
type app struct {
	*streams.Topology
	parts []part
}

// site is a node that is being built.
type site struct {
	model.Node
	b    *streams.Builder
	id   int
	name string
	in   []part
	// end is the model's End.
	end int64
}

func topic(name string, id int) serde.Topic[string, int64] {
	return serde.NewTopic(fmt.Sprint(name, id), serde.String(), serde.Int64())
}

func inputTopic(id int) serde.Topic[string, int64] { return topic("in", id) }

func outputTopic(id int) serde.Topic[string, int64] { return topic("out", id) }

func ms(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func build(m *model.Model) (*app, error) {
	b, parts := streams.NewBuilder(), make([]part, len(m.Nodes))
	for id, n := range m.Nodes {
		if n.Op == "" {
			continue
		}
		s := site{Node: n, b: b, id: id, name: fmt.Sprint("n", id), end: m.End}
		for _, in := range n.In {
			s.in = append(s.in, parts[in])
		}
		switch p := &parts[id]; m.Results[id].Sort {
		case model.Stream:
			*p = s.stream()
			p.stream.To(outputTopic(id))
		case model.Sums:
			*p = s.timer()
			p.stream.To(outputTopic(id))
		case model.Table:
			*p = s.table()
			p.table.To(outputTopic(id))
		case model.WindowedTable:
			*p = s.windowedTable()
			p.windowed.To(serde.NewTopic(outputTopic(id).Name, windowKeys, serde.Int64()))
		case model.GlobalTable:
			p.global = streams.FromGlobal(b, inputTopic(id))
		}
	}
	topology, err := b.Build()
	return &app{topology, parts}, err
}

func (s site) storeOptions() (opts []streams.Option) {
	if s.Versioned {
		opts = append(opts, streams.Versioned(ms(s.History)))
	}
	if s.TTL > 0 {
		opts = append(opts, streams.TimeToLive(ms(s.TTL)))
	}
	if s.WithoutCache {
		opts = append(opts, streams.WithoutCache())
	}
	if s.Merges {
		opts = append(opts, streams.MergeAggregates(func(a, b int64) (int64, error) { return a + b, nil }))
	}
	if s.Combine {
		opts = append(opts, streams.Combine())
	}
	return opts
}

func (s site) mapValue(key string, v int64) (int64, error) { return s.NewValue(key, v), nil }

func (s site) inner(_ string, l, r int64) (int64, error) { return s.Pair(l, r), nil }

func (s site) left(_ string, l int64, r optional) (int64, error) {
	return s.Pair(l, r.Or(model.Absent)), nil
}

func (s site) outer(_ string, l, r optional) (int64, error) {
	return s.Pair(l.Or(model.Absent), r.Or(model.Absent)), nil
}
