package monitor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

func TestContentsNeedATokenOrTheAuthorizer(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	c.Produce(t, pair(topic, "k", "private"))
	b := streams.NewBuilder()
	streams.FromTable(b, texts(topic), streams.StoreName("rows")).ToStream().ForEach(func(_, v string) error { return errors.New("cannot use " + v) })
	settings := config.Map{config.ErrorsProcessingPolicy: "skip", "sasl.password": "private"}
	n := newNode(t, c, build(t, b), settings).start()
	await(t, "a commit", func() bool { return n.Totals().Processed == 1 })

	query := fmt.Sprintf(`{"app":%q,"store":"rows","partitions":[0],"key":"aw=="}`, c.Name("app"))
	check := func(bearer string, want int) {
		t.Helper()
		entries, answer := n.call("GET", "/api/entries?store=rows", bearer, ""), n.call("POST", "/peer/v1/query", bearer, query)
		status := n.call("GET", "/api/status", bearer, "").Body.String()
		assert.Equal(t, []int{want, want}, []int{entries.Code, answer.Code})
		assert.Contains(t, status, "processing error in ForEach")
		for text, secret := range map[string]string{entries.Body.String(): "private", answer.Body.String(): "cHJpdmF0ZQ==", status: "cannot use private"} {
			assert.Equal(t, want == http.StatusOK, strings.Contains(text, secret), text)
		}
	}
	check("", http.StatusForbidden)
	check(token, http.StatusForbidden)

	var err error
	n.monitor, err = monitor.New(n.App, monitor.Token(token), monitor.Authorize(func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer mine" }))
	require.NoError(t, err)
	for bearer, want := range map[string]int{"": 401, token[1:]: 401, token + "x": 401, token: 200, "mine": 200} {
		check(bearer, want)
	}
	for _, path := range []string{"/", "/metrics", "/api/about", "/api/status", "/api/instances", "/peer/v1/tasks"} {
		assert.Equal(t, http.StatusOK, n.code(path), path)
		assert.NotContains(t, n.text(path), "private", path)
		assert.NotContains(t, n.text(path), token, path)
	}
	assert.NotContains(t, fmt.Sprintf("%+v", *n.monitor), token)

	assert.Equal(t, http.StatusBadRequest, n.call("POST", "/peer/v1/query", token, "{").Code)
	assert.Equal(t, http.StatusServiceUnavailable, n.call("POST", "/peer/v1/query", token, `{"app":"another"}`).Code)
	assert.Contains(t, n.call("POST", "/peer/v1/query", token, strings.Replace(query, "[0]", "[-7]", 1)).Body.String(), "is not active there")
	assert.Equal(t, http.StatusMethodNotAllowed, n.code("/peer/v1/query"))
	assert.Equal(t, http.StatusNotFound, n.call("GET", "/api/entries?store=other", token, "").Code)
	assert.Equal(t, http.StatusBadRequest, n.call("GET", "/api/entries?store=rows&after=zz", token, "").Code)
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	topology, _ := table(t, "in")
	n := newNode(t, kafkatest.Embedded(t), topology, nil)
	for want, opt := range map[string]monitor.Option{
		"not empty": monitor.Token(""), "trim its newline": monitor.Token(token + "\n"), "is nil": monitor.Authorize(nil),
		"starts with a slash": monitor.Prefix("ops"), "is empty": monitor.Decode(streams.Store[int, int]{}),
		"not in the app's topology": monitor.Decode(streams.NewStore("other", serde.String(), serde.String())),
	} {
		_, err := monitor.New(n.App, opt)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), token)
	}
	_, err := monitor.New(nil)
	require.Error(t, err)

	w := httptest.NewRecorder()
	http.StripPrefix("/a/ops", n.monitor).ServeHTTP(w, httptest.NewRequest("GET", "/a/ops", nil))
	assert.Equal(t, "./ops/", w.Header().Get("Location"))
}

func TestProbesFollowTheAppsLife(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 1)
	fill(t, c, topic, 10, "")
	topology, _ := table(t, topic)
	first := newNode(t, c, topology, config.Map{config.ProcessingGuarantee: config.AtLeastOnce}) // no markers, so the changelog ends at 10
	probes := func(n *node) []int { return []int{n.code("/healthz"), n.code("/readyz")} }
	assert.Equal(t, []int{200, 503}, probes(first))
	first.start()
	await(t, "a commit", func() bool { return first.Totals().Processed == 10 })
	assert.Equal(t, []int{200, 200}, probes(first))
	first.stop()
	assert.Equal(t, []int{503, 503}, probes(first))

	second := newNode(t, c, topology, nil)
	release := second.proxy.Intercept(func(r *proxy.Request) (a proxy.Action) {
		if strings.HasSuffix(r.ClientID, "-restore-consumer") {
			a.Request = proxy.Drop
		}
		return a
	}, kmsg.Fetch)
	second.start().awaitStatus(`"restores":[{"store":"rows","partition":0,"done":0,"total":10}]`)
	assert.Equal(t, []int{200, 503}, probes(second))
	assert.Contains(t, second.text("/api/status"), "Restoring state")
	assert.EqualValues(t, 10, second.metrics()[`restore_remaining_records{partition="0",role="restoring",store="rows"}`])
	release()
	second.proxy.Cut()
	await(t, "readiness", func() bool { return second.code("/readyz") == 200 })
}

func TestCountersNeverFall(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 2), c.CreateTopic(t, "out", 1)
	var outage atomic.Bool
	b := streams.NewBuilder()
	streams.MapValues(streams.From(b, texts(in)), func(_, v string) (string, error) {
		if outage.Swap(false) {
			return "", serde.ErrOutage
		}
		return v, nil
	}).GroupByKey().Count("counts").To(serde.NewTopic(out, serde.String(), serde.Int64()))
	topology := build(t, b)
	one := newNode(t, c, topology, nil).start()

	last := map[string]float64{}
	watch := func(what string, holds func(m map[string]float64) bool) {
		t.Helper()
		await(t, what, func() bool {
			now := one.metrics()
			for series, before := range last {
				if name, _, _ := strings.Cut(series, "{"); strings.HasSuffix(name, "_total") || strings.HasSuffix(name, "_count") {
					require.GreaterOrEqual(t, now[series], before, series)
				}
			}
			last = now
			return holds(now)
		})
	}
	fill(t, c, in, 100, "")
	c.Produce(t, &kgo.Record{Topic: in, Value: []byte("no key")})
	watch("the first records", func(m map[string]float64) bool { return m["records_processed_total"] == 101 })
	watch("a later scrape", func(m map[string]float64) bool { return m[`topic_records_total{topic="`+in+`"}`] == 101 })
	for series, want := range map[string]float64{
		`records_dropped_total{reason="null_key"}`: 1, "records_produced_total": 100, `phase{phase="running"}`: 1,
		`operator_records_total{node="1",operator="MapValues"}`: 101, `producer_acks_messages_in_total{acks="-1",topic="` + out + `"}`: 100,
	} {
		assert.Equal(t, want, last[series], series)
	}
	for _, series := range []string{"end_to_end_latency_seconds_count", "commit_duration_seconds_sum", "state_disk_bytes", `cache_bytes{task="0_0"}`, `stream_time_seconds{task="0_1"}`} {
		assert.Positive(t, last[series], series)
	}
	assert.Contains(t, last, `store_bytes{partition="0",store="counts"}`)

	outage.Store(true)
	fill(t, c, in, 100, "")
	watch("a recovery", func(m map[string]float64) bool {
		return m["recoveries_total"] == 1 && m["records_processed_total"] == 201
	})
	assert.Contains(t, one.text("/api/status"), "Went back to the last commit")
	one.Pause()
	fill(t, c, in, 100, "")
	watch("lag", func(m map[string]float64) bool {
		return m[`lag_records{partition="0",topic="`+in+`"}`]+m[`lag_records{partition="1",topic="`+in+`"}`] > 0
	})
	assert.Contains(t, one.text("/api/status"), "The app is paused")
	one.Resume()
	two := newNode(t, c, topology, nil).start()
	watch("a task to leave", func(m map[string]float64) bool {
		return m[`tasks{role="active"}`] == 1 && two.Phase() == streams.Running
	})
	two.stop()
	watch("it to come back", func(m map[string]float64) bool { return m[`tasks{role="active"}`] == 2 })
	assert.Greater(t, last["rebalances_total"], 2.0)
}

func TestEveryMetricIsDocumented(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	names := monitor.MetricNames()
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, string(manual), "`"+name+"`")
	}
}

func TestWhyNothingComesOut(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	clicks, left, right, slow := c.CreateTopic(t, "clicks", 1), c.CreateTopic(t, "left", 1), c.CreateTopic(t, "right", 1), c.CreateTopic(t, "slow", 1)
	b, unstuck := streams.NewBuilder(), make(chan struct{})
	source := streams.From(b, texts(clicks))
	streams.Final(streams.WindowBy(source.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("hourly"))
	source.Filter(func(_, _ string) bool { return false }, streams.Named("none")).Peek(func(_, _ string) {})
	streams.From(b, texts(left)).Merge(streams.From(b, texts(right)))
	streams.From(b, texts(slow)).Peek(func(_, _ string) { <-unstuck })
	n := newNode(t, c, build(t, b), config.Map{config.MaxTaskIdleMs: time.Hour}).start()
	defer close(unstuck)
	n.awaitStatus("No record has come in")

	late := pair(clicks, "a", "")
	late.Timestamp = time.Now().Add(-3 * time.Hour)
	c.Produce(t, pair(clicks, "a", ""), late, pair(left, "a", ""))
	for _, why := range []string{
		"Count hourly is holding results back", "Count hourly has dropped 1 record: late",
		"Filter none has taken 2 records and passed none on", "Waiting for " + right + " partition 0",
	} {
		n.awaitStatus(why)
	}
	c.Produce(t, pair(slow, "a", ""))
	n.awaitStatus("A callback is slow or stuck")
}

func TestBrowsingAStore(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 3)
	want := fill(t, c, topic, 60, "")
	c.Produce(t, pair(topic, "\xff\x00", strings.Repeat("é", 5000)),
		pair(topic, "0xab12", "text"), pair(topic, "\xab\x12", "bytes"), pair(topic, `"k-json"`, "JSON"))
	b := streams.NewBuilder()
	streams.FromTable(b, texts(topic), streams.StoreName("rows")).ToStream().GroupByKey().Count("counts")
	numbers := c.CreateTopic(t, "numbers", 1)
	c.Produce(t, pair(numbers, "\x00\x00\x00\x2a", "small"), pair(numbers, "ABCD", "like text"))
	streams.FromTable(b, serde.NewTopic(numbers, serde.Int32(), serde.String()), streams.StoreName("numbers"))
	n := newNode(t, c, build(t, b), nil, monitor.Token(token)).start()
	await(t, "a commit", func() bool { return n.Totals().Processed == 66 })
	browse := func(params string) (keys, values []string, pages int) {
		for after := ""; ; pages++ {
			var list struct {
				Entries []struct{ Key, Value string }
				Next    *string
			}
			require.NoError(t, json.Unmarshal(n.call("GET", "/api/entries?"+params+after, token, "").Body.Bytes(), &list))
			for _, e := range list.Entries {
				keys, values = append(keys, e.Key), append(values, e.Value)
			}
			if list.Next == nil {
				return keys, values, pages + 1
			}
			after = "&after=" + *list.Next
		}
	}
	keys, _, pages := browse("store=rows&prefix=k")
	assert.Equal(t, append([]string{`"k-json"`}, slices.Sorted(maps.Keys(want))...), keys)
	assert.Equal(t, 3, pages)
	for params, want := range map[string][]string{
		"store=rows&prefix=0xab12":        {"text", "bytes"},
		"store=rows&prefix=0x":            {"text"},
		"store=rows&contains=SON":         {"JSON"},
		"store=numbers&prefix=42":         {"small"},
		"store=numbers&prefix=1094861636": {"like text"},
		"store=numbers&contains=10948":    {"like text"},
	} {
		_, values, _ := browse(params)
		assert.Equal(t, want, values, params)
	}
	keys, values, _ := browse("store=rows&prefix=0xff")
	assert.Equal(t, []string{"0xff00", strings.Repeat("é", 2048) + "…"}, append(keys, values...))
	_, values, _ = browse("store=counts&prefix=k0001")
	assert.Equal(t, []string{"1"}, values)

	var err error
	n.monitor, err = monitor.New(n.App, monitor.Token(token), monitor.Decode(streams.NewStore("rows", serde.String(), serde.JSON[bool]())))
	require.NoError(t, err)
	_, values, _ = browse("store=rows&prefix=k0001")
	assert.Contains(t, values[0], "cannot be decoded")
}

func TestStreamsAloneLinksNoMetricsHandler(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{if not .Standard}}{{.ImportPath}}: {{join .Imports " "}}{{end}}`, "-deps", "..").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "internal/runtime/query:")
	for line := range strings.Lines(string(out)) {
		if strings.HasPrefix(line, "github.com/freshet-go/") {
			assert.NotContains(t, line, "prometheus")
		}
	}
	assert.NotContains(t, string(out), "promhttp")
}
