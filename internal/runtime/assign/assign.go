// Package assign decides which member of a group runs which task. It does no I/O, and its answer
// does not depend on the order of its input.
//
// Each round has three steps. First it finds the balanced placement that is cheapest to reach from
// the present one. Then it takes the step toward that placement that is safe now: a stateful task
// stays where it is until its next owner has caught up, and no task passes from one member to
// another within a round. Last it places the standbys.
//
// The group reaches balance provided that a member rejoins whenever it has given up an active task,
// and whenever one of its warm-ups is within the acceptable lag.
package assign

import (
	"cmp"
	"slices"
)

// Task is one unit of work.
type Task struct {
	ID           TaskID
	Stateful     bool
	ChangelogEnd int64 // sum of its changelogs' sizes: the lag of a member without state
}

// Member is one instance, as it reported itself.
type Member struct {
	ID      string
	Rack    string
	Threads int              // less than 1 counts as 1
	Active  []TaskID         // owned now
	Standby []TaskID         // followed now, as standbys or warm-ups
	Lag     map[TaskID]int64 // where it has state
}

// Settings tune the assignment.
type Settings struct {
	Standbys      int   // copies of each stateful task besides the active one
	MaxWarmups    int   // moves that may be catching up at once, in the whole group; at least 1
	AcceptableLag int64 // a copy this close may take over
}

// Share is what one member is to run. The lists are sorted and have no task in common.
type Share struct {
	Active  []TaskID `json:"active,omitempty"`
	Standby []TaskID `json:"standby,omitempty"`
	Warmup  []TaskID `json:"warmup,omitempty"` // followed like a standby, in order to take it over
}

// Assign returns a share for every member, by its ID.
//
// A task that one member owns is never given to another in the same round. It is withheld, its next
// owner keeps or gets it as a Warmup if it is stateful, the loser rejoins, and the next round hands
// it over. Such hand-overs do not count toward MaxWarmups. A task that several members claim is
// withheld from them all, since none of them can trust its position. A task without an owner is
// always given out at once, to a copy that is caught up, or else to the one that is closest.
func Assign(tasks []Task, members []Member, s Settings) map[string]Share {
	r := newRound(tasks, members, s)
	shares := make([]Share, len(r.members))
	if len(r.members) > 0 {
		r.chooseTargets()
		r.placeStandbys(r.moveActives())
		for _, t := range r.tasks {
			if !t.withheld {
				shares[t.holder].Active = append(shares[t.holder].Active, t.ID)
			}
			if t.warmup != nobody {
				shares[t.warmup].Warmup = append(shares[t.warmup].Warmup, t.ID)
			}
			for _, m := range t.standbys {
				if m != t.warmup {
					shares[m].Standby = append(shares[m].Standby, t.ID)
				}
			}
		}
	}
	byID := make(map[string]Share, len(members))
	for i, m := range r.members {
		byID[m.ID] = shares[i]
	}
	return byID
}

// moveActives sets each task's holder and warm-up, and reports whether all are at their targets.
func (r *round) moveActives() (settled bool) {
	settled = true
	var waiting []*placement
	for _, t := range r.tasks {
		next := t.target
		switch {
		case t.owner == nobody:
			next = r.heir(t)
			t.holder, t.withheld = next, len(t.claimants) > 0
		case t.owner != t.target && r.ready(t, t.target):
			t.holder, t.withheld = t.owner, true
		default:
			t.holder = t.owner
		}
		switch {
		case t.withheld && t.Stateful:
			t.warmup = next
		case !t.withheld && t.holder != t.target:
			waiting = append(waiting, t)
		}
		settled = settled && !t.withheld && t.holder == t.target
	}
	// Warm-ups that are under way keep their places, so that none is started twice.
	slices.SortStableFunc(waiting, func(a, b *placement) int {
		return cmp.Or(
			trueFirst(a.follows(a.target), b.follows(b.target)),
			cmp.Compare(a.lag(a.target), b.lag(b.target)))
	})
	for _, t := range waiting[:min(len(waiting), max(r.MaxWarmups, 1))] {
		t.warmup = t.target
	}
	return settled
}

// ready reports whether m can take t over without a longer restore than anyone else would need.
func (r *round) ready(t *placement, m int) bool {
	return !t.Stateful || t.lag(m) <= max(r.AcceptableLag, t.leastLag())
}

// heir picks who gets a task that has no owner.
//
// A target that is ready wins over a copy that is closer still. Otherwise a task in mid-move would
// always return to its last owner, whose lag is zero.
func (r *round) heir(t *placement) int {
	best := t.target
	ready := r.ready(t, t.target)
	if _, hasCopy := t.copyOn(t.target); ready && hasCopy {
		return best
	}
	for _, c := range t.copies {
		if c.lag < t.lag(best) && (c.followed || !ready) {
			best = c.member
		}
	}
	return best
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
