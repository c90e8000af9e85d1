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
		if m.InstanceID != c.Config.MainConsumer().String(config.GroupInstanceID) {
			return false
		}
		if claim, err := assign.ParseClaim(m.Subscription); err == nil {
			return claim.Process != process
		}
		// A rebalance hides the claim. Kafka keeps the client's name of the first holder of the id, so
		// that one may rejoin by mistake, but its rival then stops.
		return !strings.Contains(m.ClientID, process)
	})
}
