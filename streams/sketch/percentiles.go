package sketch

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/DataDog/sketches-go/ddsketch/store"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// The range of magnitudes bounds a sketch's bins, at 23,000 for each sign.
const smallest, largest = 1e-100, 1e100

// bins maps values to bins 1% either side of their middles. Only an accuracy outside (0, 1) is an error.
var bins, _ = mapping.NewLogarithmicMapping(0.01)

// Distribution stands for the numbers that a key has. The zero Distribution is empty.
//
// NaN is not counted. A magnitude below 1e-100 counts as 0, and one above 1e100 as that.
type Distribution struct {
	sketch *ddsketch.DDSketch
	// zeros are apart, since the sketch could not subtract them.
	zeros int64
}

// Count returns how many numbers there are, exactly.
func (d Distribution) Count() int64 {
	if d.sketch == nil {
		return d.zeros
	}
	return d.zeros + int64(d.sketch.GetCount())
}

// Percentile returns an estimate that is within 1% of the number at the place p/100 × (Count-1) in sorted
// order, or of one of its two neighbours if that is not whole. It is NaN if there are no numbers, or p is
// not from 0 to 100.
func (d Distribution) Percentile(p float64) float64 {
	s := d.dense()
	if math.IsNaN(p) || s.AddWithCount(0, float64(d.zeros)) != nil {
		return math.NaN()
	}
	value, err := s.GetValueAtQuantile(p / 100)
	if err != nil {
		return math.NaN()
	}
	return value
}

// Percentiles keeps a DDSketch of each key's numbers, in a store of that name. Its size goes by their range:
// 115 bins for each factor of ten. It takes the options of [streams.Grouped.Count].
func Percentiles[K any](g streams.Grouped[K, float64], name string, opts ...streams.Option) streams.Table[K, Distribution] {
	return streams.Aggregate(g, name, by[K](1), append([]streams.Option{streams.ValueSerde[Distribution](distributionSerde{}), streams.MergeAggregates(mergeDistributions)}, opts...)...)
}

// PercentilesOfTable is [Percentiles] for the rows that a table has now: a row that changes or goes is taken out
// without trace. It takes the options of [streams.GroupedTable.Count].
func PercentilesOfTable[K any](g streams.GroupedTable[K, float64], name string, opts ...streams.Option) streams.Table[K, Distribution] {
	return streams.AggregateTable(g, name, by[K](1), by[K](-1), append([]streams.Option{streams.ValueSerde[Distribution](distributionSerde{})}, opts...)...)
}

func by[K any](step int64) func(K, float64, Distribution) (Distribution, error) {
	return func(_ K, value float64, d Distribution) (Distribution, error) { return d.add(value, step), nil }
}

func (d Distribution) orNew() Distribution {
	if d.sketch == nil {
		d.sketch = ddsketch.NewDDSketchFromStoreProvider(bins, store.SparseStoreConstructor)
	}
	return d
}

// add changes d's sketch in place.
func (d Distribution) add(value float64, step int64) Distribution {
	d = d.orNew()
	switch size := min(math.Abs(value), largest); {
	case math.IsNaN(value):
	case size < smallest:
		d.zeros += step
	case value > 0:
		d.sketch.GetPositiveValueStore().AddWithCount(bins.Index(size), float64(step))
	default:
		d.sketch.GetNegativeValueStore().AddWithCount(bins.Index(size), float64(step))
	}
	return d
}

// dense returns a copy of the sketch that has its bins in order, and none that has emptied at its ends.
func (d Distribution) dense() *ddsketch.DDSketch {
	from, to := d.orNew().sketch, ddsketch.NewDDSketchFromStoreProvider(bins, store.DenseStoreConstructor)
	to.GetPositiveValueStore().MergeWith(from.GetPositiveValueStore())
	to.GetNegativeValueStore().MergeWith(from.GetNegativeValueStore())
	return to
}

func mergeDistributions(a, b Distribution) (Distribution, error) {
	a = a.orNew()
	a.zeros += b.zeros
	return a, a.sketch.MergeWith(b.orNew().sketch)
}

type distributionSerde struct{}

func (distributionSerde) Format() (string, reflect.Type) { return "DDSketch1", nil }

func (distributionSerde) Append(_ *serde.Context, dst []byte, d Distribution) ([]byte, error) {
	dst = binary.AppendVarint(dst, d.zeros)
	d.dense().Encode(&dst, true)
	return dst, nil
}

func (distributionSerde) Decode(_ *serde.Context, data []byte) (d Distribution, err error) {
	var n int
	if d.zeros, n = binary.Varint(data); n <= 0 {
		return d, errors.New("a distribution is cut short")
	}
	d.sketch, err = ddsketch.DecodeDDSketch(data[n:], store.SparseStoreConstructor, bins)
	return d, err
}
