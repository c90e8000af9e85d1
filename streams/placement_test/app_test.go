package placement_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// site is a cluster with the topics of a join.
type site struct {
	*kafkatest.Cluster
	t                  *testing.T
	rows, lookups, out string
}

func newSite(t *testing.T, c *kafkatest.Cluster) site {
	return site{c, t, c.CreateTopic(t, "rows", partitions), c.CreateTopic(t, "lookups", partitions), c.CreateTopic(t, "out", partitions)}
}

func (s site) produce(name string, place partitioner, n int) {
	var records []*kgo.Record
	for i := range n {
		records = append(records, &kgo.Record{Topic: name, Partition: place(key(i), partitions), Key: []byte(key(i)), Value: []byte(key(i))})
	}
	s.ProduceAt(s.t, records...)
}

// run processes all input on an empty disk.
func (s site) run(define func(*streams.Builder)) (streams.Totals, error) {
	cfg, err := config.New(config.Map{config.ApplicationID: s.Name("app"), config.BootstrapServers: s.Addr(), config.StateDir: s.t.TempDir()})
	require.NoError(s.t, err)
	app, err := streams.New(build(s.t, define), cfg, streams.Logger(slog.New(slog.DiscardHandler)))
	require.NoError(s.t, err)
	return app.RunToEnd(s.t.Context())
}

func (s site) join(opts ...streams.Option) func(*streams.Builder) {
	return func(b *streams.Builder) {
		leftJoin(rekeyed(b, s.lookups), fromTable(b, s.rows), opts...).To(topic(s.out))
	}
}

func (s site) requireHits(n int) {
	results := s.ReadAll(s.t, s.out)
	require.Len(s.t, results, n)
	for _, r := range results {
		require.Equal(s.t, string(r.Key), string(r.Value))
	}
}

func TestAnAppStopsBeforeItsFirstLookupAndTheWayOutWorks(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSite(t, c)
		s.produce(s.rows, sarama, keys)
		s.produce(s.lookups, murmur2, keys)
		totals, err := s.run(s.join())
		require.ErrorContains(t, err, "fit FNV-1a (Sarama, kafka-go's Hash). Give that partitioner to PartitionBy")
		assert.Zero(t, totals.Processed)

		_, err = s.run(func(b *streams.Builder) {
			byCustomer, customers := rekeyed(b, s.lookups), fromTable(b, s.rows)
			enrich := func(_, _, row string) (string, error) { return row, nil }
			notes := streams.Join(byCustomer, customers, "enrich", enrich, streams.PartitionBy(sarama))
			notes.To(topic(s.out))
		})
		require.NoError(t, err)
		s.requireHits(keys)
	})
}

// The task that looks the key up has no row at all, so only a look at every partition can tell.
func TestOneMisplacedRowInAnotherTaskStopsTheLookup(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSite(t, c)
		s.produce(s.rows, func(k string, n int32) int32 { return (murmur2(k, n) + 1) % n }, 1)
		s.produce(s.lookups, murmur2, 1)
		for _, define := range []func(*streams.Builder){
			s.join(), func(b *streams.Builder) { leftJoin(from(b, s.lookups), fromTable(b, s.rows)).To(topic(s.out)) },
		} {
			totals, err := s.run(define)
			require.ErrorContains(t, err, "keys do not meet in LeftJoin j")
			assert.Zero(t, totals.Processed)
		}
	})
}

func TestKeysThatMovedWhileBrokersGaveNoAnswerDoNotStopTheApp(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s, p := newSite(t, c), kafkatest.NewProxy(t, c)
		s.produce(s.rows, murmur2, 1)
		app := apptest.New(t, c, build(t, s.join()), config.Map{config.BootstrapServers: p.Addr()}).Start().AwaitRunning()
		heal := p.Intercept(func(r *proxy.Request) (a proxy.Action) {
			if strings.HasSuffix(r.ClientID, "-admin") {
				a.Request = proxy.Drop
			}
			return a
		}, kmsg.Metadata)
		const grown = partitions + 2
		_, err := kadm.NewClient(c.Client(t)).UpdatePartitions(t.Context(), grown, s.rows)
		require.NoError(t, err)
		for i := range keys {
			if to := murmur2(key(i), grown); to < partitions {
				s.ProduceAt(t, &kgo.Record{Topic: s.rows, Partition: to, Key: []byte(key(i)), Value: []byte(key(i))})
			}
		}
		app.AwaitLog("going back to the last commit")
		heal()
		app.AwaitLog("an input is routed to its state")
		app.AwaitRunning().Stop()
	})
}

func TestAnAppJoinsTopicsThatShareACustomPartitioner(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSite(t, c)
		join := func(b *streams.Builder) { leftJoin(from(b, s.lookups), fromTable(b, s.rows)).To(topic(s.out)) }
		for _, name := range []string{s.rows, s.lookups} {
			s.produce(name, lastDigit, 10*keys)
			_, err := s.run(join)
			require.NoError(t, err)
		}
		s.requireHits(10 * keys)
	})
}

func TestATableRestoredFromItsChangelogIsChecked(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSite(t, c)
		s.produce(s.rows, librdkafka, keys)
		_, err := s.run(func(b *streams.Builder) { fromTable(b, s.rows) })
		require.NoError(t, err)

		_, err = s.run(s.join())
		require.ErrorContains(t, err, "store "+s.rows+" fit CRC32 (librdkafka).")

		s.produce(s.lookups, murmur2, keys)
		_, err = s.run(s.join(streams.PartitionBy(librdkafka)))
		require.NoError(t, err)
		s.requireHits(keys)
	})
}

func TestRecordsRepartitionedUnderAnEarlierRuleStopTheJoin(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSite(t, c)
		leftover := s.Name("app") + "-j-repartition"
		s.CreateExactTopic(t, leftover, partitions)
		s.produce(leftover, murmur2, keys)
		_, err := s.run(s.join(streams.PartitionBy(sarama)))
		assert.ErrorContains(t, err, "run `freshet reset`")
	})
}

func TestRowsPlacedByTheWholeWindowedKeyStopAJoinWithAnAggregate(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		s := newSite(t, c)
		s.produce(s.rows, murmur2, keys)
		tables := func(b *streams.Builder) (windowTable, windowTable) {
			counts := perMinute(from(b, s.rows))
			return shiftedBack(counts).ToTable("next", byMinute), counts
		}
		_, err := s.run(func(b *streams.Builder) { tables(b) })
		require.NoError(t, err)

		_, err = s.run(func(b *streams.Builder) {
			next, counts := tables(b)
			streams.JoinTables(next, counts, bothOfWindow)
		})
		assert.ErrorContains(t, err, "placed by the whole key")
		assert.ErrorContains(t, err, "`freshet reset`")
	})
}
