package monitor_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

// promtool runs Prometheus's own checker, which make test-kafka installs and needs.
func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil {
		path, err = exec.LookPath(filepath.FromSlash("../../bin/promtool"))
	}
	if err != nil && !kafkatest.KafkaEnabled() {
		t.Skip("needs promtool: run make bin/promtool")
	}
	require.NoError(t, err, "run make bin/promtool")
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestMetricsPassPromtool(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	type record = streams.Record[string, string]
	b := streams.NewBuilder()
	streams.Process(streams.From(b, texts(topic)), "own", func(t *streams.Task, forward func(record)) (streams.Processor[string, string], error) {
		seen, partition := t.Counter("seen_total", "Records, \"quoted\"\nand on two lines."), t.Gauge("place", "The partition.")
		sizes := t.Histogram("value_bytes", "Sizes.", 1, 2)
		partition.Set(float64(t.Partition()))
		return func(r record) error {
			seen.Add(1)
			sizes.Observe(float64(len(r.Value)))
			forward(r)
			return nil
		}, nil
	}, streams.KeyUnchanged()).GroupByKey().Count("counts")
	n := newNode(t, c, build(t, b), nil).start()
	fill(t, c, topic, 100, "")
	await(t, "a commit", func() bool { return n.Totals().Processed == 100 && n.metrics()["connected"] == 1 })
	metrics := n.metrics()
	for series, want := range map[string]float64{
		`user_seen_total{operator="own"}`: 100, `user_place{operator="own",partition="1"}`: 1,
		`user_value_bytes_bucket{operator="own",le="1"}`: 10, `user_value_bytes_sum{operator="own"}`: 190,
	} {
		assert.Equal(t, want, metrics[series], series)
	}
	promtool(t, n.text("/metrics"), "check", "metrics")
}

func TestAlertsPassPromtool(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", "prometheus/alerts.yml")
	promtool(t, "", "test", "rules", "prometheus/alerts_test.yml")

	// The dashboard's queries are checked as rules.
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "prometheus/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			rules += "  - {record: query" + strings.Repeat("_", strings.Count(rules, "\n")) + ", expr: '" + strings.ReplaceAll(target.Expr, "$__rate_interval", "1m") + "'}\n"
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}

func TestEveryAlertHasAnEntryAndATest(t *testing.T) {
	t.Parallel()
	rules, tests, manual := readFile(t, "prometheus/alerts.yml"), readFile(t, "prometheus/alerts_test.yml"), readFile(t, "../../docs/monitoring.md")
	alerts := strings.Split(rules, "- alert: ")[1:]
	require.NotEmpty(t, alerts)
	for _, rule := range alerts {
		name := strings.Fields(rule)[0]
		assert.Contains(t, rule, "/docs/monitoring.md#"+strings.ToLower(name))
		assert.Contains(t, manual, "## "+name)
		assert.Contains(t, tests, "- alertname: "+name)
	}
}

func TestTheDashboardAndAlertsNameOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"prometheus/dashboard.json", "prometheus/alerts.yml"} {
		named := regexp.MustCompile(`freshet_(\w+)`).FindAllStringSubmatch(readFile(t, path), -1)
		require.NotEmpty(t, named)
		for _, match := range named {
			name := match[1]
			for _, histogram := range []string{"commit_duration_seconds", "end_to_end_latency_seconds"} {
				if slices.Contains([]string{histogram + "_bucket", histogram + "_sum", histogram + "_count"}, name) {
					name = histogram
				}
			}
			assert.Contains(t, monitor.MetricNames(), name, path)
		}
	}
}
