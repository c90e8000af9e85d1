package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// repeatedBytes bounds what compact grants repeat to all members together: who holds what, a shape,
// or an error's text.
const repeatedBytes = 256 << 10

const (
	conflict    = "this instance's topology conflicts with that of the running ones"
	conflictFix = ": stop them all before starting it, or use a new application.id"
)

// rebalance is the leader's reading of the members' claims, and its answers. It does no I/O.
type rebalance struct {
	compact bool
	topics  []string // see Cluster.namedTopics
	// ruling is the digest of the shape that runs the most tasks, which is that of the admitted.
	ruling   string
	admitted []applicant
	answers  map[string]group.Assignment
}

// applicant is a member with its claim.
type applicant struct {
	id string
	assign.Claim
}

// newRebalance tells each member that cannot join the others why. shape is the leader's own.
func newRebalance(peers []group.Peer, shape, topics []string) *rebalance {
	r := &rebalance{topics: topics, answers: map[string]group.Assignment{}}
	shapes := map[string][]string{assign.Claim{Shape: shape}.ShapeDigest(): shape}
	weights, most := map[string]int{}, 0
	var all []applicant
	for _, peer := range peers {
		r.compact = peer.Compact
		claim, err := assign.ParseClaim(peer.UserData)
		if err != nil {
			r.answer(peer.MemberID, assign.Grant{Error: err.Error()})
			continue
		}
		if claim.Digest = claim.ShapeDigest(); claim.Shape != nil {
			shapes[claim.Digest] = claim.Shape
		}
		if weights[claim.Digest] += 1 + len(claim.Active)*len(peers); weights[claim.Digest] > most {
			r.ruling, most = claim.Digest, weights[claim.Digest]
		}
		all = append(all, applicant{peer.MemberID, claim})
	}
	ruling, room := shapes[r.ruling], repeatedBytes
	for _, m := range all {
		switch {
		case m.Digest == r.ruling:
			r.admitted = append(r.admitted, m)
		case !r.compact:
			r.answer(m.id, assign.Grant{Error: conflictOf(m.Shape, ruling)})
		case room > 0:
			room -= r.answer(m.id, assign.Grant{Error: conflict + conflictFix, Shape: ruling})
		default:
			r.answer(m.id, assign.Grant{Error: conflict + conflictFix})
		}
	}
	return r
}

func conflictOf(own, ruling []string) string {
	return fmt.Sprintf("%s (only here: %s; only there: %s)%s", conflict, without(own, ruling), without(ruling, own), conflictFix)
}

func without(lines, others []string) string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	if len(lines) == 0 {
		return "nothing"
	}
	return strings.Join(lines, ", ")
}

// answer returns the grant's size.
func (r *rebalance) answer(id string, g assign.Grant) int {
	var a group.Assignment
	if r.compact {
		a.UserData = g.MarshalCompact(r.topics)
	} else {
		a.UserData = g.Marshal()
	}
	r.answers[id] = a
	return len(a.UserData)
}

// tellAll gives the admitted no tasks, but a fault to report unless that is empty. In a large group
// only some hear the whole of a long one.
func (r *rebalance) tellAll(fault string) map[string]group.Assignment {
	const start = 200
	room := repeatedBytes
	for _, m := range r.admitted {
		if room <= 0 && len(fault) > start {
			fault = strings.ToValidUTF8(fault[:start], "") + "... (`freshet status` or another instance's log has the rest)"
		}
		room -= r.answer(m.id, assign.Grant{Error: fault})
	}
	return r.answers
}

// mustRelease reports whether some member has tasks of another layout, and so may still commit in
// partitions that this one gives to other tasks.
func (r *rebalance) mustRelease(layout string) bool {
	return r.compact && slices.ContainsFunc(r.admitted, func(m applicant) bool { return len(m.Active) > 0 && m.Layout != layout })
}

// release takes every task away. Each member rejoins once it has closed its own.
func (r *rebalance) release() map[string]group.Assignment {
	for _, m := range r.admitted {
		r.answer(m.id, assign.Grant{Release: true, Members: len(r.admitted)})
	}
	return r.answers
}

// members describes the admitted to the assignor. ends has the sum of each task's end offsets.
func (r *rebalance) members(tasks []assign.Task, ends map[assign.TaskID]int64) []assign.Member {
	sizes := make(map[assign.TaskID]int64, len(tasks))
	for _, t := range tasks {
		sizes[t.ID] = t.ChangelogEnd
	}
	members := make([]assign.Member, len(r.admitted))
	for i, m := range r.admitted {
		lags := map[assign.TaskID]int64{}
		for id, position := range m.Positions {
			// A position past the end belongs to a changelog that is gone.
			if size, ok := sizes[id]; ok && position <= ends[id] {
				lags[id] = min(ends[id]-position, size)
			}
		}
		for _, id := range slices.Concat(m.Active, m.CaughtUp) {
			lags[id] = 0
		}
		members[i] = assign.Member{ID: m.id, Rack: m.Rack, Threads: m.Threads, Active: m.Active, Standby: m.Standby, Lag: lags}
	}
	return members
}

// grant gives the admitted their shares.
func (r *rebalance) grant(plan *graph.Plan, shares map[string]assign.Share) map[string]group.Assignment {
	common := assign.Grant{Partitions: plan.Partitions}
	for _, m := range r.admitted {
		common.Hosts = append(common.Hosts, hostOf(m.Claim, shares[m.id]))
	}
	if r.compact {
		common.Routings = forMembers(plan.Routings)
		if common.Members = len(r.admitted); common.Members*len(assign.Grant{Hosts: common.Hosts}.Marshal()) > repeatedBytes {
			common.Hosts = nil
		}
	}
	for _, m := range r.admitted {
		common.Share = shares[m.id]
		r.answer(m.id, common)
		a := r.answers[m.id]
		for _, t := range common.Active {
			a.Partitions = append(a.Partitions, plan.TaskPartitions(t.Sub, t.Partition)...)
		}
		r.answers[m.id] = a
	}
	return r.answers
}

func hostOf(claim assign.Claim, share assign.Share) assign.Host {
	return assign.Host{Process: claim.Process, Endpoint: claim.Endpoint, Active: share.Active, Standby: slices.Concat(share.Standby, share.Warmup)}
}
