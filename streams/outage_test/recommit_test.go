package outage_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestAQuietTaskMendsAnOffsetThatALateCommitMovedBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Embedded(t), config.AtLeastOnce)
	in, out := r.CreateTopic(t, "in", 1), r.CreateTopic(t, "out", 1)
	var late atomic.Pointer[kmsg.OffsetCommitRequest]
	r.proxy.Intercept(func(req *proxy.Request) (a proxy.Action) {
		if late.CompareAndSwap(nil, req.Body.(*kmsg.OffsetCommitRequest)) {
			a.Request = proxy.Drop
		}
		return a
	}, kmsg.OffsetCommit)
	app := r.start(counting(in, out)).AwaitRunning()
	r.put(in, 0, "one")
	r.awaitCommit(app, in, 0, 1)
	r.put(in, 0, "two")
	r.awaitCommit(app, in, 0, 2)

	req := *late.Load()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(req.Key(), req.Version)
	resp, err := req.RequestWith(t.Context(), r.Client(t, kgo.MaxVersions(versions)))
	require.NoError(t, err)
	require.Zero(t, resp.Topics[0].Partitions[0].ErrorCode)
	r.awaitCommit(app, in, 0, 2)
}
