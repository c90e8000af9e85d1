package state_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
	"github.com/freshet-go/freshet/streams"
)

func TestAnAppsNewClientsUseItsTokenWhileTheEndpointIsDown(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	var logins atomic.Int64
	for _, key := range []kmsg.Key{kmsg.SASLHandshake, kmsg.SASLAuthenticate} {
		c.Fake.ControlKey(int16(key), func(r kmsg.Request) (kmsg.Response, error, bool) {
			c.Fake.KeepControl()
			logins.Add(1)
			return r.ResponseKind(), nil, true
		})
	}
	tokens := secured.NewTokenServer(t, time.Hour)
	b := streams.NewBuilder()
	streams.From(b, apptest.TextTopic(in)).GroupByKey().Count("counts").To(apptest.CountTopic(out))
	app := apptest.New(t, c, apptest.Build(t, b), config.Map{
		"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": tokens.URL,
		"sasl.jaas.config": fmt.Sprintf("org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required clientId=%q clientSecret=%q;",
			secured.User, secured.Password),
	}).Start()
	c.Produce(t, apptest.Records(in, "k=v")...)
	apptest.AwaitCounts(t, c, out, map[string]int64{"k": 1})

	tokens.Status.Store(http.StatusServiceUnavailable)
	before := logins.Load()
	c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.NotCoordinator, Count: 1})
	app.Await("a login at the new coordinator", func() bool { return logins.Load() > before })
	c.Produce(t, apptest.Records(in, "k=v")...)
	apptest.AwaitCounts(t, c, out, map[string]int64{"k": 2})
	app.Stop()
	assert.EqualValues(t, 1, tokens.Issued.Load())
}
