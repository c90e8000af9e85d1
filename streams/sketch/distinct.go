// Package sketch estimates distinct counts and percentiles, in a bounded space for each key or window.
// The estimates do not depend on the order of the records. Only its users link the libraries behind it:
// github.com/axiomhq/hyperloglog and github.com/DataDog/sketches-go.
package sketch

import (
	"reflect"

	"github.com/axiomhq/hyperloglog"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Set stands for the different values that a key has had. The zero Set is empty.
type Set struct{ sketch *hyperloglog.Sketch }

// Count estimates their number, with a standard error of 0.81%. Up to a few thousand it is nearly exact.
func (s Set) Count() int64 {
	if s.sketch == nil {
		return 0
	}
	return int64(s.sketch.Clone().Estimate()) // An estimate changes its sketch.
}

// Distinct keeps a HyperLogLog sketch of each key's values, of about 16 KiB at most, in a store of that name.
// It takes the options of [streams.Grouped.Count]. For a table, whose rows can go, see [streams.CountDistinctOfTable].
func Distinct[K any](g streams.Grouped[K, string], name string, opts ...streams.Option) streams.Table[K, Set] {
	return streams.Aggregate(g, name, func(_ K, value string, s Set) (Set, error) {
		s = s.orNew()
		s.sketch.Insert([]byte(value))
		return s, nil
	}, append([]streams.Option{streams.ValueSerde[Set](setSerde{}), streams.MergeAggregates(mergeSets)}, opts...)...)
}

func (s Set) orNew() Set {
	if s.sketch == nil {
		s.sketch = hyperloglog.New14()
	}
	return s
}

func mergeSets(a, b Set) (Set, error) {
	a = a.orNew()
	return a, a.sketch.Merge(b.sketch)
}

type setSerde struct{}

func (setSerde) Format() (string, reflect.Type) { return "HyperLogLog14", nil }

func (setSerde) Append(_ *serde.Context, dst []byte, s Set) ([]byte, error) {
	return s.orNew().sketch.AppendBinary(dst)
}

func (setSerde) Decode(_ *serde.Context, data []byte) (Set, error) {
	s := Set{new(hyperloglog.Sketch)}
	return s, s.sketch.UnmarshalBinary(data)
}
