package assign

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// world plays a group: members act on their shares, and rejoin only when a real one would.
type world struct {
	*testing.T
	rng      *rand.Rand
	settings Settings
	tasks    []Task
	members  []Member
	joined   int
	handed   map[TaskID]int // how often each task was taken from a member since the last change
}

func newWorld(t *testing.T, seed uint64) *world {
	rng := rand.New(rand.NewPCG(seed, 0))
	w := &world{T: t, rng: rng, settings: Settings{Standbys: rng.IntN(3), MaxWarmups: 1 + rng.IntN(4), AcceptableLag: 100}}
	for sub := range 1 + rng.IntN(4) {
		w.tasks = append(w.tasks, subTopology(sub, 1+rng.IntN(12), []int64{0, 50, bigChangelog, bigChangelog}[rng.IntN(4)])...)
	}
	return w
}

func (w *world) add(threads int) {
	w.joined++
	w.members = append(w.members, Member{
		ID: fmt.Sprint(w.rng.IntN(100), "-", w.joined), Threads: threads, Rack: fmt.Sprint(w.rng.IntN(3)), Lag: map[TaskID]int64{},
	})
}

func (w *world) disturb() {
	i := w.rng.IntN(len(w.members))
	switch m := &w.members[i]; w.rng.IntN(6) {
	case 0, 1:
		w.add(1 + w.rng.IntN(4))
	case 2:
		if len(w.members) > 1 {
			w.members = slices.Delete(w.members, i, i+1)
		}
	case 3: // restarts on its disk
		m.Active, m.Standby = nil, nil
	case 4: // a zombie's claim
		m.Active = append(m.Active, w.tasks[w.rng.IntN(len(w.tasks))].ID)
	case 5:
		m.Threads = 1 + w.rng.IntN(4)
	}
}

// round assigns, checks what must hold every time, and reports whether anyone would rejoin.
func (w *world) round() (shares map[string]Share, again bool) {
	shares = Assign(w.tasks, w.members, w.settings)
	w.rng.Shuffle(len(w.tasks), reflect.Swapper(w.tasks))
	w.rng.Shuffle(len(w.members), reflect.Swapper(w.members))
	require.True(w, reflect.DeepEqual(shares, Assign(w.tasks, w.members, w.settings)), "the order of the input matters")
	w.checkRound(shares)

	taken := map[TaskID]bool{}
	for i := range w.members {
		m, share := &w.members[i], shares[w.members[i].ID]
		for _, id := range m.Active {
			if !slices.Contains(share.Active, id) {
				again, taken[id] = true, true
			}
		}
		again = again || len(share.Warmup) > 0
		m.Active, m.Standby = share.Active, slices.Concat(share.Standby, share.Warmup)
		for _, t := range w.tasks {
			_, hasCopy := m.Lag[t.ID]
			switch {
			case t.Stateful && slices.Contains(m.Active, t.ID):
				m.Lag[t.ID] = 0
			case slices.Contains(m.Standby, t.ID) && lagOf(*m, t) > 100 && w.rng.IntN(4) == 0:
				m.Lag[t.ID] = lagOf(*m, t) / 2
			case slices.Contains(m.Standby, t.ID):
				m.Lag[t.ID] = w.rng.Int64N(min(t.ChangelogEnd, 100))
			case hasCopy: // falls behind
				m.Lag[t.ID] = min(t.ChangelogEnd, m.Lag[t.ID]*100+w.rng.Int64N(20))
			}
		}
	}
	for id := range taken {
		w.handed[id]++
	}
	return shares, again
}

func lagOf(m Member, t Task) int64 {
	if lag, ok := m.Lag[t.ID]; ok {
		return lag
	}
	if slices.Contains(m.Active, t.ID) {
		return 0
	}
	return t.ChangelogEnd
}

func (w *world) checkRound(shares map[string]Share) {
	catchingUp := 0
	for _, t := range w.tasks {
		var claimed, active, warm []Member
		least := t.ChangelogEnd
		for _, m := range w.members {
			s, roles := shares[m.ID], 0
			least = min(least, lagOf(m, t))
			if slices.Contains(m.Active, t.ID) {
				claimed = append(claimed, m)
			}
			if slices.Contains(s.Active, t.ID) {
				active, roles = append(active, m), roles+1
			}
			if slices.Contains(s.Warmup, t.ID) {
				warm, roles = append(warm, m), roles+1
			}
			if slices.Contains(s.Standby, t.ID) {
				roles++
				require.True(w, t.Stateful, "stateless %v has a standby", t.ID)
			}
			require.False(w, roles > 1, "%s has %v twice", m.ID, t.ID)
		}
		require.False(w, len(active) > 1 || len(warm) > 1, "%v is given out twice", t.ID)
		closeEnough := func(m Member) bool { return lagOf(m, t) <= max(least, w.settings.AcceptableLag) }
		switch {
		case len(claimed) == 0:
			require.True(w, len(active) == 1 && closeEnough(active[0]), "ownerless %v must go to a close copy", t.ID)
		case len(active) == 1:
			require.True(w, len(claimed) == 1 && claimed[0].ID == active[0].ID, "%v changed hands within a round", t.ID)
		case t.Stateful:
			require.True(w, len(warm) == 1 && closeEnough(warm[0]), "%v is withheld before its next owner is ready", t.ID)
		}
		if len(active) == 1 {
			catchingUp += len(warm)
		}
	}
	require.LessOrEqual(w, catchingUp, w.settings.MaxWarmups)
}

func (w *world) settle() (shares map[string]Share, rounds int) {
	w.handed = map[TaskID]int{}
	for again := true; again; rounds++ {
		require.Less(w, rounds, 6+4*len(w.tasks)/w.settings.MaxWarmups, "no convergence")
		shares, again = w.round()
	}
	return shares, rounds
}

func (w *world) checkSettled(shares map[string]Share) {
	threads, racks, perSub := 0, map[string]bool{}, map[int]int{}
	for _, m := range w.members {
		threads, racks[m.Rack] = threads+m.Threads, true
	}
	for _, t := range w.tasks {
		perSub[t.ID.Sub]++
		copies, used := 0, map[string]bool{}
		for _, m := range w.members {
			if slices.Contains(m.Active, t.ID) || slices.Contains(m.Standby, t.ID) {
				copies, used[m.Rack] = copies+1, true
			}
		}
		want := 1
		if t.Stateful {
			want = min(1+w.settings.Standbys, len(w.members))
		}
		require.Equal(w, want, copies, "copies of %v", t.ID)
		require.Len(w, used, min(want, len(racks)), "racks of %v", t.ID)
	}
	for _, m := range w.members {
		fair := func(got, of int) {
			require.InDelta(w, float64(of*m.Threads)/float64(threads), got, 0.999, "share of %s", m.ID)
		}
		fair(len(m.Active), len(w.tasks))
		for sub, n := range perSub {
			fair(len(slices.DeleteFunc(slices.Clone(m.Active), func(id TaskID) bool { return id.Sub != sub })), n)
		}
	}
	again, _ := w.round()
	require.Equal(w, shares, again, "a settled group must stay as it is")
}

func TestRoundsConvergeSafely(t *testing.T) {
	seeds := []uint64{263, 313} // ties between a hand-over that has begun and one that has not
	for seed := range uint64(120) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.add(2)
			for range 8 {
				for range 1 + w.rng.IntN(3) {
					w.disturb()
					if w.rng.IntN(2) == 0 { // the next change comes in mid-move
						w.handed = map[TaskID]int{}
						w.round()
					}
				}
				shares, _ := w.settle()
				require.LessOrEqual(t, slices.Max(append(slices.Collect(maps.Values(w.handed)), 0)), 2, "a task goes back and forth")
				w.checkSettled(shares)
			}
		})
	}
}

func TestNewMemberTakesOnlyItsShare(t *testing.T) {
	for seed := range uint64(60) {
		w := newWorld(t, seed)
		w.settings.MaxWarmups = 100
		w.tasks = subTopology(0, 1+w.rng.IntN(30), []int64{0, 50, bigChangelog}[seed%3])
		w.add(1)
		w.settle()
		for range 5 {
			w.add(1)
			newest := w.members[len(w.members)-1].ID
			shares, rounds := w.settle()
			require.Len(t, w.handed, len(shares[newest].Active), "seed %d: a task moved between old members", seed)
			require.LessOrEqual(t, rounds, 9, "seed %d", seed)
		}
	}
}

func TestStandbysSpreadOverNewMembers(t *testing.T) {
	w := newWorld(t, 1)
	w.settings.Standbys, w.tasks = 1, subTopology(0, 12, bigChangelog)
	var shares map[string]Share
	for range 4 {
		w.add(1)
		w.members[len(w.members)-1].Rack = ""
		shares, _ = w.settle()
	}
	for id, share := range shares {
		require.Len(t, share.Standby, 3, id)
	}
}
