package layout_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// loggedStore is a task's store with its changelog, which each commit purges.
type loggedStore struct {
	t          *testing.T
	spec       *layout.Spec
	additional int64
	log        []record.Record
	end        int64

	db         *state.DB
	part       *state.Partition
	format     layout.Format
	beforeSeal func() layout.Floor
}

func newLoggedStore(t *testing.T, spec *layout.Spec, additional int64) *loggedStore {
	s := &loggedStore{t: t, spec: spec, additional: additional}
	s.move()
	return s
}

// move restores the store on an empty disk.
func (s *loggedStore) move() {
	var err error
	s.db = state.OpenMemory()
	s.part, err = s.db.Partition(state.ID{Store: "s"}, true)
	require.NoError(s.t, err)
	replay := s.spec.NewFormat()
	for i := range s.log {
		require.NoError(s.t, replay.Apply(s.part, &s.log[i]))
	}
	sealed := s.part.Seal()
	sealed.Checkpoint.Offset = s.end
	require.NoError(s.t, s.db.Commit(sealed))
	s.restart()
}

func (s *loggedStore) restart() {
	s.part.SetLogged(true)
	s.format = s.spec.NewFormat()
	s.beforeSeal = s.spec.BeforeSeal(s.format, s.part, s.additional)
	if j, ok := s.format.(*layout.JoinRecords); ok {
		j.Attach(s.part)
	}
}

func (s *loggedStore) commit() layout.Floor {
	floor := s.beforeSeal()
	sealed := s.part.Seal()
	for r := range sealed.Log.All() {
		s.log = append(s.log, record.Record{Offset: s.end, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Time: r.Time, Headers: slices.Clone(r.Headers)})
		s.end++
	}
	sealed.Checkpoint.Offset = s.end
	require.NoError(s.t, s.db.Commit(sealed))
	s.log = slices.DeleteFunc(s.log, func(r record.Record) bool { return r.Offset < floor.Kept })
	return floor
}

func (s *loggedStore) rows() (all []string) {
	for e := range s.spec.NewFormat().Scan(s.part, layout.All()) {
		all = append(all, fmt.Sprintf("%x=%s", e.Key, e.Value))
	}
	slices.Sort(all)
	return all
}

// positionedKinds write at a position, with a timestamp that says nothing of it.
func positionedKinds(retention int64) map[*layout.Spec]write {
	sessions := window.Shape{Kind: window.Session, Size: 1}
	untimed := func(shape window.Shape) write {
		return func(f layout.Format, p *state.Partition, key, value []byte, position int64) {
			f.Put(p, shape.Append(key, position, position), value, 1)
		}
	}
	return map[*layout.Spec]write{
		layout.Window("window", secondWindows, retention): untimed(secondWindows),
		layout.Window("session", sessions, retention):     untimed(sessions),
		layout.JoinWindow("join", retention, 0):           putJoin,
	}
}

func TestNothingBelowTheFloorIsMissed(t *testing.T) {
	const retention = 5000
	for spec, write := range positionedKinds(retention) {
		var purged int64
		for seed := range uint64(20) {
			s, random, clock := newLoggedStore(t, spec, 0), rand.New(rand.NewPCG(seed, 3)), int64(100_000)
			for i := range 200 {
				// Many land on the edge of the retention.
				position := clock + []int64{1, 499, 500, 1500, -1000, -retention, 1 - retention, 2 - retention}[random.IntN(8)]
				clock = max(clock, position)
				if write(s.format, s.part, fmt.Append(nil, random.IntN(3)), fmt.Append(nil, i), position); random.IntN(3) > 0 {
					continue
				}
				floor := s.commit()
				require.Equal(t, floor.Needed, floor.Kept)
				switch want := s.rows(); random.IntN(4) {
				case 0:
					s.move()
					require.Equal(t, want, s.rows(), "%s, seed %d", spec.Name, seed)
				case 1:
					s.restart()
				}
			}
			purged += s.end - int64(len(s.log))
		}
		require.Greater(t, purged, int64(20*150), spec.Name)
	}
}

// One record comes each second.
func TestAChangelogStaysNearItsRetentionHoweverOftenTheTaskStarts(t *testing.T) {
	const retention, additional = 60, 900
	starts := map[string]func(*loggedStore){"never": func(*loggedStore) {}, "same disk": (*loggedStore).restart, "empty disk": (*loggedStore).move}
	for spec, write := range positionedKinds(retention * 1000) {
		for name, start := range starts {
			s := newLoggedStore(t, spec, additional*1000)
			for second := range int64(2100) {
				if write(s.format, s.part, []byte("k"), []byte("v"), second*1000); second%2 == 1 {
					continue
				}
				floor := s.commit()
				if second > retention+additional {
					require.InDelta(t, retention+2, s.end-floor.Needed, 2, "%s, %s: needed", spec.Name, name)
					require.InDelta(t, retention+additional+15, len(s.log), 15, "%s, %s: kept", spec.Name, name)
				}
				if second%200 == 0 {
					start(s)
				}
			}
		}
	}
}

type stoppedClock int64

func (c *stoppedClock) Now() int64 { return int64(*c) }

func TestTheFloorWaitsForAnOperatorAndAWatermark(t *testing.T) {
	fill := func(s *loggedStore, write write) {
		for second := range int64(20) {
			write(s.format, s.part, []byte("k"), []byte("v"), second*1000)
			require.Zero(t, s.commit(), s.spec.Name)
		}
	}
	for spec, write := range positionedKinds(1000) {
		s, watermark := newLoggedStore(t, spec, 0), int64(0)
		layout.ExpireBy(s.format, func() *int64 { return &watermark })
		fill(s, write)
		watermark = 10_500
		require.Equal(t, layout.Floor{Needed: 10, Kept: 10}, s.commit(), spec.Name)
	}

	// The changelog is ahead of the operator's clock, as when input is processed again.
	s, clock := newLoggedStore(t, layout.Window("w", secondWindows, 1000), 0), new(stoppedClock)
	windows := s.format.(*layout.Windows)
	windows.Attach(s.part, clock)
	windows.Expire(s.part)
	fill(s, putWindow(secondWindows))
	*clock = 10_500
	require.Zero(t, s.commit(), "results may still be on their way out")
	windows.Expire(s.part)
	require.Equal(t, layout.Floor{Needed: 10, Kept: 10}, s.commit())
}
