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
		// A rebalance hides the claim, and client.id takes the process out of the client's name.
		claim, _ := assign.ParseClaim(m.Subscription)
		return m.InstanceID == c.Config.MainConsumer().String(config.GroupInstanceID) && claim.Process != process && !strings.Contains(m.ClientID, process)
	})
}
