package cluster

import (
	"context"
	"fmt"

	"github.com/freshet-go/freshet/internal/kafka/admin"
)

// RequireStopped fails if an app's group has members.
func RequireStopped(ctx context.Context, client *admin.Client, applicationID string) error {
	g, err := client.DescribeGroup(ctx, applicationID)
	if err != nil || g.State == admin.StateEmpty || g.State == admin.StateDead {
		return err
	}
	return fmt.Errorf("app %q is running (its group is %q); stop every instance first. One that was killed, or has a "+
		"group.instance.id, stays a member until its session.timeout.ms has passed; \"freshet status\" lists the members", applicationID, g.State)
}
