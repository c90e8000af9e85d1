package assign

// What it costs to make a member a task's target. Staying with the owner is free.
//
// Every step toward a target lowers its cost relative to the others', so a cheapest placement stays
// cheapest while it is being carried out. That is why rounds converge. Lags count by class, and beyond
// that only break ties, or else their noise would change the targets.
const (
	costMoveStateless = 500
	costMoveStateful  = 1000

	// Added to costMoveStateful, by what the member has.
	costAwaited    = -100 // caught up and following an ownerless task: a hand-over that has begun is finished
	costNotClosest = 1    // caught up, but another copy of an ownerless task is closer
	costCatchingUp = 20
	costStaleCopy  = 25
	costNoCopy     = 30

	// Paid for a task beyond a member's share rounded down. It outweighs any moves.
	costRoundUp = 1 << 40
)

// chooseTargets finds the cheapest placement in which every member has its share by threads, rounded
// up or down, both of each sub-topology and of all tasks. One always exists.
//
// It is a minimum-cost flow: task -> (sub-topology, member) -> member -> sink. A task has edges to
// the members that own it or have a copy, and reaches the rest through its sub-topology's hub.
func (r *round) chooseTargets() {
	var threads int64
	for _, m := range r.members {
		threads += int64(m.Threads)
	}
	net := newNetwork()
	limit := func(from, to, m, tasks int) {
		share := int64(tasks) * int64(r.members[m].Threads)
		net.connect(from, to, int(share/threads), 0)
		if share%threads != 0 {
			net.connect(from, to, 1, costRoundUp)
		}
	}
	totals := net.add(len(r.members))
	for m := range r.members {
		limit(totals+m, sink, m, len(r.tasks))
	}

	type choice struct{ edge, member int }
	type sub struct {
		tasks []*placement
		hub   []choice
	}
	var subs []sub
	var sources []int
	direct := make(map[*placement][]choice, len(r.tasks))
	for rest := r.tasks; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].ID.Sub == rest[0].ID.Sub {
			n++
		}
		s := sub{tasks: rest[:n]}
		rest = rest[n:]
		cells, hub := net.add(len(r.members)), net.add(1)
		for m := range r.members {
			limit(cells+m, totals+m, m, n)
			s.hub = append(s.hub, choice{net.connect(hub, cells+m, n, 0), m})
		}
		for _, t := range s.tasks {
			node := net.add(1)
			sources = append(sources, node)
			if t.owner != nobody {
				direct[t] = append(direct[t], choice{net.connect(node, cells+t.owner, 1, 0), t.owner})
			}
			for _, c := range t.copies {
				direct[t] = append(direct[t], choice{net.connect(node, cells+c.member, 1, r.copyCost(t, c)), c.member})
			}
			if t.Stateful {
				net.connect(node, hub, 1, costMoveStateful+costNoCopy)
			} else {
				net.connect(node, hub, 1, costMoveStateless)
			}
		}
		subs = append(subs, s)
	}
	for _, node := range sources {
		net.push(node)
	}

	take := func(choices []choice) int {
		for _, c := range choices {
			if net.take(c.edge) {
				return c.member
			}
		}
		return nobody
	}
	for _, s := range subs {
		for _, t := range s.tasks {
			if t.target = take(direct[t]); t.target == nobody {
				t.target = take(s.hub)
			}
		}
	}
}

func (r *round) copyCost(t *placement, c replica) int64 {
	cost := int64(costMoveStateful)
	switch ready := r.ready(t, c.member); {
	case !ready && c.followed:
		cost += costCatchingUp
	case !ready:
		cost += costStaleCopy
	case t.owner == nobody:
		if c.followed {
			cost += costAwaited
		}
		if c.lag > t.leastLag() {
			cost += costNotClosest
		}
	}
	return cost
}
