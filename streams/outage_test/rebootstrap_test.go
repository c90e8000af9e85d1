package outage_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
)

func TestRebootstrapRequired(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, r *rig) {
		var refusals atomic.Int32
		r.proxy.Intercept(func(req *proxy.Request) proxy.Action {
			if refusals.Add(-1) < 0 {
				return proxy.Action{}
			}
			answer := req.Body.ResponseKind().(*kmsg.MetadataResponse)
			answer.ErrorCode = kerr.RebootstrapRequired.Code
			return proxy.Action{Answer: answer}
		}, kmsg.Metadata)
		in, out := r.CreateTopic(t, "in", 1), r.CreateTopic(t, "out", 1)
		refusals.Store(5)
		r.put(in, 0, "at the start")
		app := r.start(counting(in, out), config.Map{config.MetadataMaxAgeMs: 100, config.RetryBackoffMs: 20})
		r.awaitCommit(app, in, 0, 1)

		refusals.Store(40)
		r.proxy.Cut()
		r.put(in, 0, "later")
		app.Await("the refusals to end", func() bool { return refusals.Load() < 0 })
		r.put(in, 0, "afterwards")
		r.awaitCommit(app, in, 0, 3)
		apptest.AwaitCounts(t, r.Cluster, out, map[string]int64{"0": 3})
		assert.NotContains(t, app.Log.String(), "going back to the last commit")
		assert.NotContains(t, app.Log.String(), "SASL")
	})
}
