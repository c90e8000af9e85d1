package streams

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/rank"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
)

// maxTop bounds the work of one update, and the size of a result.
const maxTop = 1000

// Ranked is an item with its score. Higher scores come first, NaN last, and ties go by the items' bytes,
// lowest first. It has a built-in serde.
type Ranked struct {
	Item  string
	Score float64
}

// TopN keeps each key's n best records, best first, in a store of that name. An item can be there twice,
// unless it is given [OncePerItem]. n is at most 1,000, and is part of the store's type. It also takes the
// options of [Grouped.Count].
func TopN[K any](g Grouped[K, Ranked], name string, n int, opts ...Option) Table[K, []Ranked] {
	return Table[K, []Ranked]{plain: g.plain.top(name, n, operator.TypesOf[K, []Ranked](), opts)}
}

// OncePerItem makes [TopN] keep only each item's highest score. It can then rank the updates of totals that
// only grow, such as counts. For totals that can fall, use [TopNOfTable].
func OncePerItem() Option { return Option{"OncePerItem", true} }

func (g *grouped) top(name string, n int, types *operator.Types, opts []Option) *table {
	c := g.call("TopN", opts, true)
	checkTop(c, n)
	insert := rank.Insert[Ranked]
	if flag(c, "OncePerItem") {
		insert = rank.Raise[Ranked]
	}
	return g.combinable(c, aggregation{
		name: name, types: types, result: types.Value.With(topSerde(n)),
		fold: func(_, v, top ref, _ bool) error {
			list := top.(*[]Ranked)
			*list = insert(*list, *v.(*Ranked), n)
			return nil
		},
		merge: func(_, part, top ref, _ bool) error {
			list := top.(*[]Ranked)
			for _, e := range *part.(*[]Ranked) {
				*list = insert(*list, e, n)
			}
			return nil
		},
	})
}

// TopNOfTable is [TopN] for the rows that a table has now. When one leaves the top, the next takes its
// place: they all wait in order in the store <name>-members, an entry each. A group that empties stays, with
// an empty list. It takes the options of [GroupedTable.Count].
func TopNOfTable[K any](g GroupedTable[K, Ranked], name string, n int, opts ...Option) Table[K, []Ranked] {
	return Table[K, []Ranked]{plain: g.plain.top(name, n, operator.TypesOf[K, []Ranked](), opts)}
}

func (g *groupedTable) top(name string, n int, types *operator.Types, opts []Option) *table {
	c := g.call("TopNOfTable", opts, true)
	checkTop(c, n)
	return g.withMembers(c, name, types, topSerde(n), func(m *operator.Members) (add, subtract operator.Fold) {
		t := &tableTop{members: m, n: n}
		return t.add, t.subtract
	})
}

func checkTop(c *call, n int) {
	if n < 1 || n > maxTop {
		c.fail("n is %d, but must be from 1 to %d", n, maxTop)
	}
}

// tableTop has the folds of one task's TopNOfTable. A list that is shorter than n has the whole group.
type tableTop struct {
	members *operator.Members
	n       int
	buffer  []byte
}

func (t *tableTop) bytes(e Ranked) []byte {
	t.buffer = rank.Append(t.buffer[:0], rank.Entry(e))
	return t.buffer
}

func (t *tableTop) add(_, v, top ref, _ bool) error {
	e, list := *v.(*Ranked), top.(*[]Ranked)
	t.members.Add(t.bytes(e), 1)
	*list = rank.Insert(*list, e, t.n)
	return nil
}

func (t *tableTop) subtract(_, v, top ref, _ bool) (err error) {
	e, list := *v.(*Ranked), top.(*[]Ranked)
	t.members.Add(t.bytes(e), -1)
	i, found := rank.Search(*list, e)
	if !found {
		return nil
	}
	full, last := len(*list) == t.n, (*list)[len(*list)-1]
	if *list = slices.Delete(*list, i, i+1); !full {
		return nil
	}
	if coming, ok := t.members.Coming.(*Ranked); ok && rank.Compare(rank.Entry(*coming), rank.Entry(last)) <= 0 {
		return nil // That fills the place, which spares a scan past the row's old scores.
	}
	// The next best is another row like the last, or else the value after it.
	first, _ := rank.Search(*list, last)
	listed := int64(len(*list) - first)
	t.members.From(t.bytes(last), func(value []byte, rows int64) bool {
		if slices.Equal(value, t.buffer) && rows <= listed {
			return true
		}
		var next rank.Entry
		if next, err = rank.Decode(value); err == nil {
			*list = append(*list, Ranked(next))
		}
		return false
	})
	return err
}
