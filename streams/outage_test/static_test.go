package outage_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

func TestOnlyAnotherProcessStopsAStaticMember(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		r := &rig{Cluster: c, t: t}
		in, out, group := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), c.Name("app")
		start := func() *apptest.Instance {
			return apptest.New(t, c, apptest.Build(t, counting(in, out)), config.Map{config.GroupInstanceID: "pod-0"}).Start()
		}
		app := start().AwaitRunning()

		// Its first request to join arrives once more.
		groups, err := kadm.NewClient(c.Client(t)).DescribeGroups(t.Context(), group)
		require.NoError(t, err)
		join := kmsg.NewPtrJoinGroupRequest()
		join.Group, join.InstanceID, join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = group, new("pod-0"), 45_000, 45_000
		join.ProtocolType, join.Protocols = "consumer", []kmsg.JoinGroupRequestProtocol{{Name: "freshet", Metadata: new(kmsg.ConsumerMemberMetadata).AppendTo(nil)}}
		_, err = join.RequestWith(t.Context(), c.Client(t, kgo.ClientID(groups[group].Members[0].ClientID)))
		require.NoError(t, err)
		app.AwaitLog("a delayed request of its own")
		r.put(in, 0, "afterwards")
		r.awaitCommit(app, in, 0, 1)

		rival := start()
		require.Eventually(t, func() bool { return app.Phase() == streams.Failed || rival.Phase() == streams.Failed }, apptest.Patience, 10*time.Millisecond)
		if rival.Phase() == streams.Failed {
			app = rival
		}
		require.ErrorContains(t, app.Wait(), `another process has joined with group.instance.id "pod-0"`)
	})
}
