package assign

import (
	"cmp"
	"slices"
)

// standbyPlan places standbys. In order of weight: never beside the active, in as many racks as
// possible, where a copy already is, and on the member with the fewest tasks for each thread.
type standbyPlan struct {
	*round
	load []int64 // actives and standbys, by member
}

// placeStandbys gives up existing copies for the sake of balance only once the actives have
// settled, since until then each round changes the loads.
func (r *round) placeStandbys(settled bool) {
	p := standbyPlan{round: r, load: make([]int64, len(r.members))}
	for _, t := range r.tasks {
		p.load[t.holder]++
	}
	// Standbys that stay are counted first, so that new ones see the true loads.
	for _, onlyFollowers := range []bool{true, false} {
		for _, t := range r.tasks {
			for t.Stateful && len(t.standbys) < r.Standbys {
				m := p.best(t, t.standbys)
				if m == nobody || onlyFollowers && !t.follows(m) {
					break
				}
				t.standbys = append(t.standbys, m)
				p.load[m]++
			}
		}
	}
	for moved := true; moved; {
		moved = p.level(false) || settled && p.level(true)
	}
}

// best returns the best member to join others as a standby of t.
func (p standbyPlan) best(t *placement, others []int) int {
	best, bestAddsRack := replica{member: nobody}, false
	for m := range p.members {
		if !eligible(t, m) {
			continue
		}
		c, _ := t.copyOn(m)
		addsRack := p.newRack(t, others, m)
		if best.member == nobody || cmp.Or(
			trueFirst(addsRack, bestAddsRack),
			trueFirst(c.followed, best.followed),
			cmp.Compare(c.lag, best.lag),
			p.compareLoads(m, 1, best.member, 1)) < 0 {
			best, bestAddsRack = c, addsRack
		}
	}
	return best.member
}

// level moves standbys to members that would still be less loaded, and reports whether it moved any.
// It leaves those with local state alone unless dropCopies is set.
func (p standbyPlan) level(dropCopies bool) (moved bool) {
	for _, t := range p.tasks {
		for i, from := range t.standbys {
			if _, hasCopy := t.copyOn(from); hasCopy && !dropCopies {
				continue
			}
			others := slices.Delete(slices.Clone(t.standbys), i, i+1)
			addsRack := p.newRack(t, others, from)
			to := nobody
			for m := range p.members {
				if p.compareLoads(m, 1, from, 0) < 0 && eligible(t, m) && (!addsRack || p.newRack(t, others, m)) &&
					(to == nobody || p.compareLoads(m, 1, to, 1) < 0) {
					to = m
				}
			}
			if to != nobody {
				t.standbys[i] = to
				p.load[from]--
				p.load[to]++
				moved = true
			}
		}
	}
	return moved
}

func eligible(t *placement, m int) bool {
	return m != t.holder && !slices.Contains(t.claimants, m) && !slices.Contains(t.standbys, m)
}

// newRack reports whether m is in a rack that has neither t's active nor any of others.
func (p standbyPlan) newRack(t *placement, others []int, m int) bool {
	same := func(other int) bool { return p.members[other].Rack == p.members[m].Rack }
	return !same(t.holder) && !slices.ContainsFunc(others, same)
}

// compareLoads compares the tasks for each thread that a and b would have with some added.
func (p standbyPlan) compareLoads(a int, addA int64, b int, addB int64) int {
	return cmp.Compare((p.load[a]+addA)*int64(p.members[b].Threads), (p.load[b]+addB)*int64(p.members[a].Threads))
}
