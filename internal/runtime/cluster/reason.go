package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// rebalanceReasons says why each of a member's rebalances happened. Brokers do not tell, so it goes
// by how a grant differs from the one before.
type rebalanceReasons struct {
	last *assign.Grant
	// cause is the last change that the group has had to follow.
	cause string
}

// of returns the reason for a grant, or "" for the member's first.
func (r *rebalanceReasons) of(now assign.Grant) string {
	before := r.last
	if r.last = &now; before == nil {
		return ""
	}
	if change := groupChange(*before, now); change != "" {
		r.cause = change
		return change
	}
	moved := !slices.Equal(before.Active, now.Active) ||
		!slices.EqualFunc(before.Hosts, now.Hosts, func(a, b assign.Host) bool { return slices.Equal(a.Active, b.Active) })
	cause := cmp.Or(r.cause, "this instance joined")
	if moved {
		return "tasks moved after " + cause
	}
	return "an instance asked for one, and no task moved; before that, " + cause
}

func groupChange(before, now assign.Grant) string {
	var changes []string
	if len(before.Hosts) > 0 && len(now.Hosts) > 0 {
		changes = slices.Concat(absent(now.Hosts, before.Hosts, "joined"), absent(before.Hosts, now.Hosts, "left or timed out"))
	} else if from, to := max(before.Members, len(before.Hosts)), max(now.Members, len(now.Hosts)); from != to {
		changes = append(changes, fmt.Sprintf("the group went from %d to %d instances", from, to))
	}
	if !maps.Equal(before.Partitions, now.Partitions) {
		changes = append(changes, "the topics or their partition counts changed")
	}
	return strings.Join(changes, ", and ")
}

// absent says what the hosts that are not among others have done, if there are any.
func absent(hosts, others []assign.Host, did string) []string {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h assign.Host) bool {
		return slices.ContainsFunc(others, func(other assign.Host) bool { return other.Process == h.Process })
	})
	switch len(hosts) {
	case 0:
		return nil
	case 1:
		return []string{"instance " + hosts[0].Name() + " " + did}
	}
	return []string{fmt.Sprintf("%d instances %s", len(hosts), did)}
}
