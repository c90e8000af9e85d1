package main

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/testutil"
)

// schedule is all that varies between the runs of one topology.
type schedule struct {
	// Shuffle seeds the driver's choice of tasks, fetches, commits, instances and crashes.
	Shuffle    uint64
	Partitions int
	CacheBytes int
	// Instalments is the most parts in which the input is sent. Each is worked off before the next.
	Instalments int
	// Rescales has, for the first instalments, the task count to change to in their midst, or 0.
	Rescales []int
}

func newSchedule(seed uint64, topology, number int) schedule {
	r := rand.New(rand.NewPCG(seed, uint64(number+1)<<32|uint64(topology)))
	s := schedule{
		Shuffle: r.Uint64(), Partitions: oneOf(r, 1, 2, 3, 3, 4, 5),
		CacheBytes: oneOf(r, 0, 600, 10<<20), Instalments: oneOf(r, 1, 1, 3, 8),
	}
	if number%2 == 1 {
		for range s.Instalments {
			s.Rescales = append(s.Rescales, oneOf(r, 0, 0, 1, 2, 3, 5, 7))
		}
		s.Rescales[r.IntN(s.Instalments)] = s.Partitions + oneOf(r, 1, 2, s.Partitions)
	}
	return s
}

func (s schedule) options(m *model.Model) []testutil.Option {
	opts := []testutil.Option{
		testutil.Shuffle(s.Shuffle), testutil.Partitions(s.Partitions),
		testutil.Settings(config.Map{"statestore.cache.max.bytes": s.CacheBytes}),
	}
	for id, n := range m.Nodes {
		if len(n.In) == 0 && n.Partitions > 0 {
			opts = append(opts, testutil.Partitions(n.Partitions, inputTopic(id).Name))
		}
	}
	return opts
}

// tasksIn returns the count to change to in the midst of one of split's parts, or 0.
func (s schedule) tasksIn(part int) int {
	if part < 1 || part > len(s.Rescales) {
		return 0
	}
	return s.Rescales[part-1]
}

// message is a record for the topic of the node with that number.
type message struct {
	node int
	model.Record
}

// split returns the input in instalments, of which the first has the global tables and nothing else.
func (s schedule) split(m *model.Model) [][]message {
	var globals, rest []message
	lookups := false
	for id, n := range m.Nodes {
		lookups = lookups || n.Op == model.Lookup
		for _, r := range n.Records {
			if n.Op == model.FromGlobal {
				globals = append(globals, message{id, r})
			} else {
				rest = append(rest, message{id, r})
			}
		}
	}
	slices.SortStableFunc(rest, func(a, b message) int { return cmp.Compare(a.Sent, b.Sent) })
	parts, r := [][]message{globals}, rand.New(rand.NewPCG(s.Shuffle, 0))
	for left := s.Instalments; left > 1 && len(rest) > 0; left-- {
		n := 1 + r.IntN(max(1, 2*len(rest)/left))
		// A lookup cannot see an update of its own time that has yet to be sent.
		for lookups && n < len(rest) && rest[n].Sent == rest[n-1].Sent {
			n++
		}
		parts, rest = append(parts, rest[:n]), rest[n:]
	}
	return append(parts, rest)
}
