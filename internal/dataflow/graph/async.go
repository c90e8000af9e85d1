package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// A key may have from leastPerKey to mostPerKey unfinished records in an asynchronous operator.
// It cannot be fewer, as a key is known only once its record has been taken.
const leastPerKey, mostPerKey = 2, 8

// PerKey is how many unfinished records one key may have in n, so that a commit that waits for
// them all, one after another, still ends in time.
func (g *Graph) PerKey(n *Node, s task.Settings) int {
	i := slices.IndexFunc(g.Subs, func(sub *Sub) bool { return slices.Contains(sub.Nodes, n) })
	longest, _ := g.Subs[i].longestCalls()
	return int(max(leastPerKey, min(mostPerKey, (s.CommitWait-1)/longest)))
}

// Downstream marks, by their numbers, the nodes that n feeds within its task.
func (g *Graph) Downstream(n *Node) []bool {
	fed := make([]bool, len(g.Nodes))
	for _, later := range g.Nodes[n.ID+1:] {
		fed[later.ID] = slices.ContainsFunc(later.Parents, func(p *Node) bool { return p == n || fed[p.ID] })
	}
	return fed
}

// CheckCalls refuses asynchronous operators that could keep a commit waiting for too long.
func (g *Graph) CheckCalls(s task.Settings) error {
	var errs []error
	for _, sub := range g.Subs {
		if longest, labels := sub.longestCalls(); longest > 0 && longest*leastPerKey >= s.CommitWait {
			errs = append(errs, fmt.Errorf(
				"%s: a record's calls can take %s with their retries, and as long again behind another of its key; a commit waits for them, so %s must be below %s: lower CallTimeout or CallRetries, or raise that limit",
				strings.Join(labels, " and "), longest, longest*leastPerKey, s.CommitWaitName))
		}
	}
	return errors.Join(errs...)
}

func (sub *Sub) longestCalls() (total time.Duration, labels []string) {
	for _, n := range sub.Nodes {
		if n.LongestCall > 0 {
			total, labels = total+n.LongestCall, append(labels, n.Label())
		}
	}
	return total, labels
}
