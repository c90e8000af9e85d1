package streams_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
)

func TestAnAppOnASecuredCluster(t *testing.T) {
	t.Parallel()
	broker := secured.Start(t)
	run := func(t *testing.T, c *kafkatest.Cluster, s sales, file string) {
		// The second run has no local state, so that it must restore.
		for i, want := range []map[string]int64{salesCounts, {"tea": 2, "jam": 2}} {
			if i > 0 {
				c.Produce(t, records(s.orders, "d=2")...)
			}
			newInstance(t, c, s.topology(t), exactlyOnce, config.File(file)).toEnd()
			require.Equal(t, want, topicCounts(t, c, s.out))
		}
	}
	t.Run("SASL_SSL with SCRAM", func(t *testing.T) {
		c := kafkatest.At(t, broker.OpenAddr)
		run(t, c, newSales(t, c), broker.ScramFile(t, secured.User))
	})
	t.Run("mutual TLS", func(t *testing.T) {
		c := kafkatest.At(t, broker.OpenAddr)
		run(t, c, newSales(t, c), broker.MutualFile(t))
	})
	t.Run("a wrong password", func(t *testing.T) {
		c := kafkatest.At(t, broker.OpenAddr)
		app := newInstance(t, c, newTally(t, c, 1).topology(), config.File(broker.ScramFile(t, "nobody"))).start()
		require.ErrorContains(t, app.wait(), "refused the login")
		assert.NotContains(t, app.log.String()+app.wait().Error(), secured.Password)
	})
	t.Run("the least ACLs", func(t *testing.T) {
		c := kafkatest.At(t, broker.OpenAddr)
		s, id, file := newSales(t, c), c.Name("app"), broker.ScramFile(t, secured.LimitedUser)
		c.CreateExactTopic(t, id+"-sold-repartition", 2)
		c.CreateExactTopic(t, id+"-sold-changelog", 2, "cleanup.policy=compact")
		literal, prefixed := kadm.ACLPatternLiteral, kadm.ACLPatternPrefixed
		broker.Allow(t, kadm.NewACLs().Topics(s.products, s.orders).ResourcePatternType(literal).Operations(kadm.OpRead))
		broker.Allow(t, kadm.NewACLs().Topics(s.out).ResourcePatternType(literal).Operations(kadm.OpWrite))
		broker.Allow(t, kadm.NewACLs().Topics(id+"-").ResourcePatternType(prefixed).Operations(kadm.OpRead, kadm.OpWrite, kadm.OpDelete))
		atLeastOnce := config.Map{config.ProcessingGuarantee: config.AtLeastOnce}
		require.ErrorContains(t, newInstance(t, c, s.topology(t), config.File(file), atLeastOnce).start().wait(), "cannot keep its record")
		c.CreateExactTopic(t, id+"-freshet.manifest-changelog", 2, "cleanup.policy=compact")
		require.ErrorIs(t, newInstance(t, c, s.topology(t), config.File(file), atLeastOnce).start().wait(), kerr.GroupAuthorizationFailed)
		broker.Allow(t, kadm.NewACLs().Groups(id).ResourcePatternType(literal).Operations(kadm.OpRead))
		broker.Allow(t, kadm.NewACLs().TransactionalIDs(id+"-").ResourcePatternType(prefixed).Operations(kadm.OpWrite))
		run(t, c, s, file)
	})
}
