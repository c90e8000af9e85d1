package assign

import (
	"cmp"
	"slices"
)

// nobody stands in for a member's index.
const nobody = -1

// maxThreads keeps a member's word from overflowing the arithmetic of shares.
const maxThreads = 1 << 16

// round is one call of Assign. Members are known by their index.
type round struct {
	Settings
	members []Member     // by ID
	tasks   []*placement // by ID
}

// placement is what is known of one task, and what is decided for it.
type placement struct {
	Task
	claimants []int     // the members that run it
	owner     int       // the one of them, if there is only one
	copies    []replica // by member

	target   int  // where it belongs once the group is balanced
	holder   int  // who runs it; if withheld, who gives it up, or failing that who gets it next
	withheld bool // nobody runs it in this round
	warmup   int
	standbys []int
}

// replica is one member's local state for a task.
type replica struct {
	member   int
	lag      int64
	followed bool // kept up to date as a standby or warm-up, and not just left on disk
}

func newRound(tasks []Task, members []Member, s Settings) *round {
	r := &round{Settings: s}
	byID := make(map[TaskID]*placement, len(tasks))
	for _, t := range tasks {
		if byID[t.ID] == nil {
			t.ChangelogEnd = max(t.ChangelogEnd, 0)
			byID[t.ID] = &placement{Task: t, owner: nobody, warmup: nobody}
			r.tasks = append(r.tasks, byID[t.ID])
		}
	}
	slices.SortFunc(r.tasks, func(a, b *placement) int { return a.ID.Compare(b.ID) })

	for _, m := range slices.SortedFunc(slices.Values(members), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) }) {
		index := len(r.members)
		m.Threads = min(max(m.Threads, 1), maxThreads)
		r.members = append(r.members, m)
		noteCopies(byID, index, m)
		for _, id := range m.Active {
			if t := byID[id]; t != nil {
				t.claim(index)
			}
		}
	}
	return r
}

func (t *placement) claim(m int) {
	if slices.Contains(t.claimants, m) {
		return
	}
	if t.claimants, t.owner = append(t.claimants, m), m; len(t.claimants) > 1 {
		t.owner = nobody
	}
}

func noteCopies(tasks map[TaskID]*placement, index int, m Member) {
	note := func(id TaskID, followed, active bool) {
		t := tasks[id]
		if t == nil || !t.Stateful {
			return
		}
		if n := len(t.copies); n > 0 && t.copies[n-1].member == index {
			return
		}
		lag, known := m.Lag[id]
		if !known && !active {
			lag = t.ChangelogEnd
		}
		t.copies = append(t.copies, replica{member: index, lag: min(max(lag, 0), t.ChangelogEnd), followed: followed})
	}
	for _, id := range m.Active {
		note(id, false, true)
	}
	for _, id := range m.Standby {
		note(id, true, false)
	}
	for id := range m.Lag {
		note(id, false, false)
	}
}

func (t *placement) copyOn(m int) (replica, bool) {
	for _, c := range t.copies {
		if c.member == m {
			return c, true
		}
	}
	return replica{member: m, lag: t.ChangelogEnd}, false
}

func (t *placement) lag(m int) int64 {
	c, _ := t.copyOn(m)
	return c.lag
}

func (t *placement) follows(m int) bool {
	c, _ := t.copyOn(m)
	return c.followed
}

func (t *placement) leastLag() int64 {
	least := t.ChangelogEnd
	for _, c := range t.copies {
		least = min(least, c.lag)
	}
	return least
}
