package operator

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// What a key and each of its windows cost in windowSpans, with room to grow.
const (
	spanKeyBytes = 128
	spanBytes    = 32
)

// windowSpan is a window that has a row.
type windowSpan struct {
	position int64
	// extra is a session's start, or the time of a sliding window's latest record.
	extra int64
}

// keySpans lists, in the store's order, all of a key's windows with a position of at least from.
type keySpans struct {
	list []windowSpan
	from int64
}

// search returns the index of the first window at or past a position.
func (s *keySpans) search(position int64) int {
	low, high := 0, len(s.list)
	for low < high {
		if mid := (low + high) / 2; s.list[mid].position < position {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

func compareSpans(a, b windowSpan) int {
	return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.extra, b.extra))
}

// windowSpans remembers which sliding or session windows each key has, so that a record needs no
// scan. It forgets only right after a flush, so the partition has whatever it lacks.
type windowSpans struct {
	op     *task.Op
	part   *state.Partition
	format *layout.Windows
	keys   map[string]*keySpans
	from   int64 // a key that is not listed has no window from this position on
	bytes  int64
}

func newWindowSpans(op *task.Op, part *state.Partition, format *layout.Windows, highest int64) windowSpans {
	return windowSpans{op: op, part: part, format: format, keys: map[string]*keySpans{}, from: window.Add(highest, 1)}
}

// of returns a key's windows, complete from a position on. It returns nil if the task has failed.
func (w *windowSpans) of(key []byte, from int64) *keySpans {
	s := w.keys[string(key)]
	if s == nil {
		s = &keySpans{from: w.from}
		w.keys[string(key)] = s
		w.charge(spanKeyBytes + int64(len(key)))
	}
	if from < s.from && !w.extend(s, key, from) {
		return nil
	}
	return s
}

func (w *windowSpans) extend(s *keySpans, key []byte, from int64) bool {
	var earlier []windowSpan
	shape := w.format.Shape
	for e := range w.format.OfKey(w.part, key, from, s.from-1) {
		span := windowSpan{shape.Position(e.Key), e.Time}
		if shape.Kind == window.Session {
			_, span.extra, _ = shape.Split(e.Key)
		}
		earlier = append(earlier, span)
	}
	w.replace(s, 0, 0, earlier...)
	s.from = from
	return w.op.Check(w.part.Err())
}

func (w *windowSpans) replace(s *keySpans, i, j int, with ...windowSpan) {
	w.charge(int64(len(with)-(j-i)) * spanBytes)
	s.list = slices.Replace(s.list, i, j, with...)
}

// trim forgets the windows below a position, and the keys that are left with none.
func (w *windowSpans) trim(position int64) {
	w.from = max(w.from, position)
	for key, s := range w.keys {
		w.replace(s, 0, s.search(position))
		if s.from = max(s.from, position); len(s.list) == 0 {
			delete(w.keys, key)
			w.charge(-spanKeyBytes - int64(len(key)))
		}
	}
}

// forget drops everything. No window that it has listed lies past now.
func (w *windowSpans) forget(now int64) {
	if len(w.keys) > 0 {
		w.keys, w.from = map[string]*keySpans{}, max(w.from, window.Add(now, 1))
		w.charge(-w.bytes)
	}
}

func (w *windowSpans) charge(n int64) {
	w.bytes += n
	w.op.Charge(n)
}
