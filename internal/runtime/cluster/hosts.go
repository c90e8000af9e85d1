package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

// describeBackoff is the least time between two requests for the group's description.
const describeBackoff = 250 * time.Millisecond

// directory knows which instance holds which tasks. In a large group the grants do not say. It then
// has the broker describe the group, but only once a query or the monitor asks.
type directory struct {
	wanted chan struct{}

	mu    sync.Mutex
	hosts []assign.Host // never changed in place
	self  assign.Host
	// grants counts those that came, and known is the one that hosts is no older than.
	grants, known int
}

// granted takes a grant's hosts, or nil if it has none. Until the others' are read, their last ones stand.
func (d *directory) granted(self assign.Host, hosts []assign.Host) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.self, d.grants = self, d.grants+1; hosts != nil {
		d.hosts, d.known = hosts, d.grants
	} else {
		d.hosts = d.withSelf(d.hosts)
	}
}

// withSelf puts this instance last, where its word counts over another's.
func (d *directory) withSelf(hosts []assign.Host) []assign.Host {
	return append(slices.DeleteFunc(slices.Clone(hosts), func(h assign.Host) bool { return h.Process == d.self.Process }), d.self)
}

// list returns what is known now, and has the rest looked up.
func (d *directory) list() []assign.Host {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.known != d.grants {
		await.Signal(d.wanted)
	}
	return d.hosts
}

// serve looks the hosts up whenever they are wanted, until ctx ends. After a failure the next caller asks again.
func (d *directory) serve(ctx context.Context, c *Cluster) {
	for {
		select {
		case <-d.wanted:
		case <-ctx.Done():
			return
		}
		d.mu.Lock()
		grant, current := d.grants, d.known == d.grants
		if d.mu.Unlock(); current {
			continue
		}
		hosts, err := c.describeHosts(ctx)
		if err != nil && ctx.Err() == nil {
			c.Env.Logger.Warn("queries cannot find other instances' tasks until the brokers describe the group", "error", err)
		}
		if d.mu.Lock(); hosts != nil && grant == d.grants {
			d.hosts, d.known = d.withSelf(hosts), grant
		}
		d.mu.Unlock()
		await.Sleep(ctx, describeBackoff)
	}
}

// describeHosts returns nil during a rebalance.
func (c *Cluster) describeHosts(ctx context.Context) (hosts []assign.Host, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	g, err := c.Admin.DescribeGroup(ctx, c.ApplicationID)
	if err != nil || g.State != admin.StateStable {
		return nil, err
	}
	for _, m := range g.Members {
		claim, claimErr := assign.ParseClaim(m.Subscription)
		if grant, grantErr := assign.ParseGrant(m.Assignment); claimErr == nil && grantErr == nil && grant.Error == "" {
			hosts = append(hosts, hostOf(claim, grant.Share))
		}
	}
	return hosts, nil
}
