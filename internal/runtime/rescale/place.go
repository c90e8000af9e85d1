package rescale

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// fixedError says why a sub-topology's state cannot be moved to other tasks.
type fixedError string

func (e fixedError) Error() string { return string(e) }

// place finds a partitioner that puts every row of the sub-topology in the task that had it. Only then is
// a row known to belong to its key, and sure to meet that key's records again.
func (s *sub) place(tasks int32) (*placement, error) {
	if s.Fixed != "" {
		return nil, fixedError(s.Fixed)
	}
	home, possible := &placement{tasks: tasks, open: true}, record.AllPartitioners
	for _, in := range s.Inputs {
		switch r := s.cut.Routings[in.Topic]; {
		case in.Internal() && !s.isResponses(in.Topic):
			possible &= record.PartitionerNamed(record.PartitionerIDs[0])
		case r.Routers > 0 && r.Partitioner != graph.Unkeyed:
			possible &= record.PartitionerNamed(r.Partitioner)
		}
	}
	if err := s.checkOrder(tasks); err != nil {
		return nil, err
	}
	fit := record.AllPartitioners
	for _, t := range s.changelogs {
		own, keys, err := s.survey(t)
		if err != nil {
			return nil, err
		}
		if fit &= own; fit&possible == 0 {
			return nil, fixedError(fmt.Sprintf("the keys of the store %s are not placed as a known partitioner would place those of %s", t.Store.Name, t.Store.Input))
		}
		// A processor may make keys of its own, which then fit only by chance.
		chance := math.Pow(float64(s.homeCount(t.Store.Input)), -float64(keys))
		if t.Store.Processor && keys > 0 && chance > 1e-9 && !slices.Contains(s.target.Keyed, t.Store.Name) {
			return nil, fixedError(fmt.Sprintf("the store %s has too few keys or tasks to show that its processor uses each record's own key: if it does, name it in --keyed-stores", t.Store.Name))
		}
		home.open = home.open && keys == 0
	}
	if home.partitioner, home.sure = fit&possible, bits.OnesCount8(uint8(fit)) == 1; home.partitioner == 0 {
		return nil, fixedError("its inputs are not placed by one known partitioner")
	}
	return home, nil
}

func (p *Plan) isResponses(topic string) bool {
	return slices.ContainsFunc(p.cut.Outline.Subs, func(s graph.SubOutline) bool {
		return slices.ContainsFunc(s.Inputs, func(in graph.InputOutline) bool { return in.Responses == topic })
	})
}

// enoughKeys is where survey stops counting.
const enoughKeys = 64

// survey reads a changelog. It returns the partitioners that fit its rows, and how many keys it has.
func (s *sub) survey(t *Topic) (fit record.Partitioners, keys int, err error) {
	keyOf := layout.RowKeyOf(t.Store.Kind, t.Store.Windows)
	if keyOf == nil {
		return 0, 0, fixedError(fmt.Sprintf("the store %s is of a kind that this release does not know", t.Store.Name))
	}
	fit, count := record.AllPartitioners, s.homeCount(t.Store.Input)
	t.finals = make([]final, t.Partitions)
	seen := map[uint64]bool{}
	for p := range t.Partitions {
		f := &t.finals[p]
		f.start(t.Store, s.taskEntries(p))
		err := s.cut.Read(at(t.From, p), func(r *record.Record) error {
			if r.Key == nil || r.Value == nil || isHistory(t, r) {
				return nil
			}
			key := keyOf(r)
			if key == nil || len(key) < t.Store.Suffix {
				return nil
			}
			f.see(key)
			if key = key[:len(key)-t.Store.Suffix]; len(seen) < enoughKeys {
				seen[xxhash.Sum64(key)] = true
			}
			if bits.OnesCount8(uint8(fit)) > 1 {
				fit &= record.PartitionersFor(key, p, count)
			} else if fit.Place(key, count) != p {
				fit = 0
			}
			return nil
		})
		if err != nil {
			return 0, 0, err
		}
	}
	return fit, len(seen), nil
}

func isHistory(t *Topic, r *record.Record) bool {
	return t.Store.Kind == layout.VersionedKind && layout.IsHistoryRecord(r.Key)
}
