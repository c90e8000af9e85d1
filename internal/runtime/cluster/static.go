package cluster

import (
	"context"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// HasRival reports whether another process may be in the group under this one's group.instance.id.
//
// Being fenced does not prove that. Each first JoinGroup of a static member fences the one before, so
// a request that the network delays until after its retry fences its own sender.
func (c *Cluster) HasRival(ctx context.Context, process string) bool {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	g, err := c.Admin.DescribeGroup(ctx, c.ApplicationID)
	return err != nil || slices.ContainsFunc(g.Members, func(m admin.Member) bool {
		// Kafka keeps the client's name of the first holder of the id, so in a rebalance that one may
		// rejoin by mistake, but its rival then stops.
		return m.InstanceID == c.Config.MainConsumer().String(config.GroupInstanceID) && !isOf(m, process)
	})
}

// predecessors lists the members that earlier runs on this state directory have left behind. They are dead,
// since this run has the directory's lock. It answers only once, or two instances that were given copies
// of one directory would remove each other for ever.
func (c *Cluster) predecessors(ctx context.Context, process string) (ids []string) {
	if c.askedForPredecessors.Swap(true) {
		return nil
	}
	g, _ := c.Admin.DescribeGroup(ctx, c.ApplicationID) // With no answer, their sessions time out.
	for _, m := range g.Members {
		if m.InstanceID == "" && isOf(m, process) {
			ids = append(ids, m.MemberID)
		}
	}
	return ids
}

// isOf goes by a member's claim, or while a rebalance hides that, by its client's name.
func isOf(m admin.Member, process string) bool {
	if claim, err := assign.ParseClaim(m.Subscription); err == nil {
		return claim.Process == process
	}
	return strings.Contains(m.ClientID, process)
}
