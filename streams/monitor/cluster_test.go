package monitor_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// fill writes n rows, and returns them.
func fill(t *testing.T, c *kafkatest.Cluster, topic string, n int, padding string) map[string]string {
	want := map[string]string{}
	var records []*kgo.Record
	for i := range n {
		key, value := fmt.Sprintf("k%04d", i), fmt.Sprint(i, padding)
		want[key], records = value, append(records, pair(topic, key, value))
	}
	c.Produce(t, records...)
	return want
}

func awaitRows(t *testing.T, q *streams.Query[string, string], want map[string]string) {
	t.Helper()
	await(t, "every row", func() bool {
		got, _ := readAll(t.Context(), q)
		return maps.Equal(want, got)
	})
}

// checkScan fails unless a scan gives the right rows in order, up to any error.
func checkScan(ctx context.Context, t *testing.T, q *streams.Query[string, string], want map[string]string) error {
	keys := slices.Sorted(maps.Keys(want))
	for e, err := range q.Prefix(ctx, "k") {
		if err != nil {
			return err
		}
		if !assert.NotEmpty(t, keys) || !assert.Equal(t, keys[0]+want[keys[0]], e.Key+e.Value) {
			return nil
		}
		keys = keys[1:]
	}
	assert.Empty(t, keys)
	return nil
}

func TestEachInstanceAnswersForEveryKeyWhileOneIsKilled(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		ctx, topic := t.Context(), c.CreateTopic(t, "in", 6)
		want := fill(t, c, topic, 600, "")
		topology, rows := table(t, topic)
		var nodes []*node
		for range 3 {
			nodes = append(nodes, newNode(t, c, topology, config.Map{config.SessionTimeoutMs: 4000}, monitor.Token(token)).start())
		}
		awaitShares(t, 2, nodes...)
		for _, n := range nodes {
			awaitRows(t, rows.Query(n.App), want)
			for key, value := range want {
				got, found, err := rows.Query(n.App, streams.QueryTimeout(patience)).Get(ctx, key)
				require.NoError(t, err)
				require.True(t, found)
				require.Equal(t, value, got)
			}
		}
		await(t, "the page to list every instance", func() bool { return strings.Count(nodes[0].text("/api/instances"), `"role":"active","lag":0`) == 6 })

		// Both survivors are asked without a break, beside writes, until they have taken over.
		var right, retriable atomic.Int64
		var asking sync.WaitGroup
		busy, rest := context.WithCancel(ctx)
		defer asking.Wait()
		defer rest()
		judge := func(err error) {
			if err == nil {
				right.Add(1)
			} else if retriable.Add(1); !errors.Is(err, streams.ErrUnavailable) {
				assert.NoError(t, err)
			}
		}
		for _, n := range nodes[:2] {
			q := rows.Query(n.App, streams.QueryTimeout(30*time.Millisecond))
			asking.Go(func() {
				for i := 0; busy.Err() == nil && !t.Failed(); i++ {
					key := fmt.Sprintf("k%04d", i*7%660) // Some are absent.
					got, found, err := q.Get(ctx, key)
					if judge(err); err == nil {
						assert.Equal(t, want[key], got)
						assert.Equal(t, want[key] != "", found)
					}
					if time.Sleep(time.Millisecond); i%20 == 0 {
						judge(checkScan(ctx, t, q, want))
					}
				}
			})
		}
		nodes[2].kill()
		c.Produce(t, pair(topic, "a", "1"), pair(topic, "b", "2"), pair(topic, "c", "3"))
		require.NoError(t, checkScan(ctx, t, rows.Query(nodes[0].App, streams.QueryTimeout(patience)), want), "a patient query rides it out")
		awaitShares(t, 3, nodes[:2]...)
		rest()
		asking.Wait()
		t.Logf("%d right answers, %d retriable errors", right.Load(), retriable.Load())
		assert.Positive(t, right.Load())
		assert.Positive(t, retriable.Load())
		want["a"], want["b"], want["c"] = "1", "2", "3"
		for _, n := range nodes[:2] {
			awaitRows(t, rows.Query(n.App), want)
		}
	})
}

func TestAScanGoesOnAtThePartitionsNextOwner(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	want := fill(t, c, topic, 400, "")
	topology, rows := table(t, topic)
	// State that moves away is dropped at once.
	settings := config.Map{config.StateCleanupDelayMs: 0}
	one := newNode(t, c, topology, settings, monitor.Token(token)).start()
	q := rows.Query(one.App, streams.QueryTimeout(patience))
	awaitRows(t, q, want)
	var keys []string
	var two *node
	for e, err := range q.All(t.Context()) {
		require.NoError(t, err)
		switch keys = append(keys, e.Key); len(keys) {
		case 10:
			two = newNode(t, c, topology, settings, monitor.Token(token)).start()
			awaitShares(t, 1, one, two)
		case 300:
			two.stop()
		}
	}
	assert.Equal(t, slices.Sorted(maps.Keys(want)), keys)
}

func TestLargeValuesComeInBoundedAnswers(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	want := fill(t, c, topic, 16, strings.Repeat("x", 700<<10))
	topology, rows := table(t, topic)
	one, two := newNode(t, c, topology, nil, monitor.Token(token)).start(), newNode(t, c, topology, nil, monitor.Token(token)).start()
	awaitShares(t, 1, one, two)
	var largest atomic.Int64
	two.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorder := httptest.NewRecorder()
		two.monitor.ServeHTTP(recorder, r)
		largest.Store(max(largest.Load(), int64(recorder.Body.Len())))
		relay(w, recorder)
	}))
	awaitRows(t, rows.Query(one.App, streams.QueryTimeout(patience)), want)
	assert.InDelta(t, 2<<20, largest.Load(), 1<<20, "half of a scan's 4 MiB, and one entry, in base64")
}

func TestAStandbyAnswersOnlyAStaleRead(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	want := fill(t, c, topic, 50, "")
	topology, rows := table(t, topic)
	settings := config.Map{config.NumStandbyReplicas: 1, config.SessionTimeoutMs: 2 * patience}
	one, two := newNode(t, c, topology, settings, monitor.Token(token)).start(), newNode(t, c, topology, settings, monitor.Token(token)).start()
	awaitShares(t, 1, one, two)
	awaitRows(t, rows.Query(one.App, streams.AllowStale(), streams.LocalOnly()), want)
	two.kill()
	require.NoError(t, checkScan(t.Context(), t, rows.Query(one.App, streams.AllowStale()), want))
	_, err := readAll(t.Context(), rows.Query(one.App, streams.QueryTimeout(time.Second)))
	require.ErrorIs(t, err, streams.ErrUnavailable)
	assert.ErrorContains(t, err, two.server.Listener.Addr().String()+" cannot be reached")
}

func TestAPeerThatIsSetUpWronglyIsExplained(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	want := fill(t, c, topic, 20, "")
	topology, rows := table(t, topic)
	opts := []monitor.Option{monitor.Token(token), monitor.Prefix("/ops/")}
	one, two := newNode(t, c, topology, nil, opts...).start(), newNode(t, c, topology, nil, opts...).start()
	awaitShares(t, 1, one, two)
	q := rows.Query(one.App)
	awaitRows(t, q, want)
	two.serve(http.StripPrefix("/ops", two.monitor))
	awaitRows(t, q, want)

	var diverted atomic.Int64
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { diverted.Add(1) }))
	defer elsewhere.Close()
	otherToken, err := monitor.New(two.App, monitor.Token("another"), monitor.Prefix("/ops"))
	require.NoError(t, err)
	for advice, h := range map[string]http.Handler{
		"the same monitor.Token": otherToken,
		"monitor.Prefix":         http.NotFoundHandler(),
		"307 Temporary Redirect": http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect),
		"is not signed":          http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }),
	} {
		two.serve(h)
		_, err := readAll(t.Context(), q)
		require.ErrorContains(t, err, advice)
		require.NotErrorIs(t, err, streams.ErrUnavailable)
		assert.NotContains(t, err.Error(), token)
	}
	assert.Zero(t, diverted.Load())
}

func TestPeersOverTLS(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	want := fill(t, c, topic, 20, "")
	topology, rows := table(t, topic)
	one := newNode(t, c, topology, nil, monitor.Token(token))
	one.server.StartTLS()
	trust := one.server.Client().Transport.(*http.Transport).TLSClientConfig
	two := newNode(t, c, topology, nil, monitor.Token(token), monitor.PeerTLS(trust))
	awaitShares(t, 1, one.start(), two.start())
	awaitRows(t, rows.Query(two.App), want)

	_, err := monitor.New(two.App, monitor.Token(token), monitor.PeerTLS(&tls.Config{MinVersion: tls.VersionTLS12}))
	require.NoError(t, err)
	_, err = readAll(t.Context(), rows.Query(two.App))
	require.ErrorContains(t, err, "check monitor.PeerTLS")
	require.NotErrorIs(t, err, streams.ErrUnavailable)
}
