package monitor

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/base/meter/prom"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// Collector returns the app's metrics, for a registry of your own. Each has the label "app", so
// one registry can hold several apps.
func (m *Monitor) Collector() prometheus.Collector {
	labels := prometheus.Labels{"app": m.app}
	c := &collector{
		Monitor: m, labels: labels, descs: map[string]*prometheus.Desc{},
		producer: prom.NewCollector(m.view.Produced, prom.Options{Prefix: "freshet_producer", Labels: labels, Client: true}),
	}
	for _, f := range families {
		c.descs[f.name] = prometheus.NewDesc("freshet_"+f.name, f.help, strings.Fields(f.labels), labels)
	}
	return c
}

// families are counters if their names end in _total, and otherwise gauges or histograms.
var families = []struct{ name, labels, help string }{
	{"phase", "phase", "1 for the phase that the instance is in."},
	{"paused", "", "1 while the app is paused."},
	{"connected", "", "1 while a broker that leads one of the app's partitions answers."},
	{"broker_reachable", "broker", "1 while that broker answers."},
	{"stuck_seconds", "", "How long work has been overdue that waits for the instance itself, such as a write to its disk."},
	{"instances", "state", "Instances of the app, as this one sees them."},
	{"app_lag_records", "", "Offsets that the whole app has yet to process, those of silent instances included."},
	{"memory_bytes", "", "Resident memory of the process."},
	{"watermark_delay_seconds", "", "How far the instance's lowest watermark is behind the wall clock."},
	{"operator_watermark_seconds", "node operator", "An operator's lowest watermark on this instance."},
	{"operator_holding_tasks", "node operator", "Tasks in which an operator holds results back."},
	{"operator_busy_seconds_total", "node operator", "Time that an operator has run for, as sampled."},
	{"operator_bottleneck", "node operator", "1 for the operator that takes most time while the app is behind."},
	{"hot_key_ratio", "topic partition", "Share of a partition's recent records that have its most frequent key, if that is a tenth or more."},
	{"restore_remaining_seconds", "store partition", "Time that a restore will take at its present rate."},
	{"last_rebalance_timestamp_seconds", "", "When this instance last applied an assignment."},
	{"tasks", "role", "Tasks on this instance."},
	{"records_processed_total", "", "Committed records of input topics."},
	{"records_repartitioned_total", "", "Committed records of internal topics."},
	{"records_produced_total", "", "Committed records written to topics other than changelogs."},
	{"records_dropped_total", "reason", "Committed records that an operator left out."},
	{"topic_records_total", "topic", "Records taken from a topic, committed or not."},
	{"operator_records_total", "node operator", "Records that an operator passed on, committed or not."},
	{"operator_dropped_total", "node operator reason", "Records that an operator left out, committed or not."},
	{"lag_records", "topic partition", "Offsets of an input partition that are yet to be processed."},
	{"stream_time_seconds", "task", "The latest event time that a task has seen."},
	{"end_to_end_latency_seconds", "", "Time from the timestamp of a task's latest record to the end of its commit."},
	{"commit_duration_seconds", "", "Time that commits take."},
	{"restore_remaining_records", "store partition role", "Offsets that a restoring, standby or global store has yet to read."},
	{"restore_applied_records", "store partition role", "Records that the present restore of a store has applied."},
	{"store_bytes", "store partition", "Approximate committed size of a store's partition."},
	{"state_disk_bytes", "", "Size of the state directory's database."},
	{"state_memory_bytes", "", "Memory of the database and of in-memory stores."},
	{"cache_bytes", "task", "Size of a task's caches."},
	{"rebalances_total", "", "Assignments that this instance has applied."},
	{"recoveries_total", "", "Times that the instance went back to its last commit."},
	{"retries_total", "operation", "Attempts that were repeated, by queries and in loading global stores."},
}

type collector struct {
	*Monitor
	labels   prometheus.Labels
	descs    map[string]*prometheus.Desc
	producer prometheus.Collector
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		out <- d
	}
	c.producer.Describe(out)
}

// scrape is one collection.
type scrape struct {
	*collector
	out chan<- prometheus.Metric
}

func (s scrape) value(name string, v float64, labels ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	for i, l := range labels {
		labels[i] = strings.ToValidUTF8(l, "?")
	}
	s.out <- prometheus.MustNewConstMetric(s.descs[name], kind, v, labels...)
}

func (s scrape) count(name string, v int64, labels ...string) { s.value(name, float64(v), labels...) }

func (s scrape) flag(name string, set bool, labels ...string) {
	if set {
		s.value(name, 1, labels...)
	} else {
		s.value(name, 0, labels...)
	}
}

func (s scrape) histogram(name string, h status.Histogram) {
	buckets := map[float64]uint64{}
	for i, bound := range status.Bounds {
		buckets[bound] = h.AtMost[i]
	}
	s.out <- prometheus.MustNewConstHistogram(s.descs[name], h.Count, h.Seconds, buckets)
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s, at := scrape{c, out}, c.moment()
	snapshot, own := at.Status, c.report(&at, false)
	s.app(c.merge(&at, own, false))
	s.instance(&at, &own)
	s.custom()
	for phase := status.Created; phase <= status.Failed; phase++ {
		s.flag("phase", phase == snapshot.Phase, phase.String())
	}
	s.flag("paused", snapshot.Paused)
	s.counters(&snapshot)
	s.tasks(&snapshot)
	sizes := c.view.Sizes()
	s.count("state_disk_bytes", sizes.DiskBytes)
	s.count("state_memory_bytes", sizes.MemoryBytes)
	for id, size := range sizes.Partitions {
		s.count("store_bytes", size, id.Store, number(id.Partition))
	}
	c.producer.Collect(out)
}

func (s scrape) app(v *appView) {
	s.flag("connected", v.Connected)
	for _, b := range v.Brokers {
		s.flag("broker_reachable", b.UnreachableSince == 0, b.Address)
	}
	var silent int64
	for _, in := range v.Instances {
		if in.SilentSince != 0 {
			silent++
		}
	}
	s.count("instances", silent, "silent")
	s.count("instances", int64(len(v.Instances))-silent, "live")
	s.count("app_lag_records", v.Lag)
	for _, n := range s.view.Graph.Nodes {
		if v.Nodes[n.ID].Bottleneck {
			s.flag("operator_bottleneck", true, strconv.Itoa(n.ID), n.Title())
		}
	}
	if v.LastRebalance != nil {
		s.value("last_rebalance_timestamp_seconds", float64(v.LastRebalance.Time)/1000)
	}
}

func (s scrape) instance(at *moment, own *report) {
	_, waited := s.stuck()
	s.value("stuck_seconds", waited.Seconds())
	s.count("memory_bytes", own.Memory)
	if delay := watermarkDelay(own.Nodes, at.now.at); delay != nil {
		s.value("watermark_delay_seconds", *delay)
	}
	for _, n := range s.view.Graph.Nodes {
		v, id := &own.Nodes[n.ID], strconv.Itoa(n.ID)
		if v.Watermark != nil {
			s.value("operator_watermark_seconds", float64(*v.Watermark)/1000, id, n.Title())
		}
		if v.HoldingTasks > 0 && !v.Awaiting {
			s.count("operator_holding_tasks", v.HoldingTasks, id, n.Title())
		}
	}
	for _, t := range at.Tasks {
		for _, in := range t.Inputs {
			if hot := hotKeys(in, at.now.at, false); len(hot) > 0 {
				s.value("hot_key_ratio", hot[0].Share, in.Topic, number(in.Partition))
			}
		}
	}
	for _, r := range own.Restores {
		if r.SecondsLeft > 0 {
			s.value("restore_remaining_seconds", r.SecondsLeft, r.Store, number(r.Partition))
		}
	}
}

// custom serves the metrics that processors define. They are not described, as that happens while the app runs.
func (s scrape) custom() {
	for _, v := range s.view.Metrics().Snapshot() {
		name, help, operator := "freshet_user_"+v.Name, strings.ToValidUTF8(v.Help, "?"), strings.ToValidUTF8(v.Operator, "?")
		desc := prometheus.NewDesc(name, help, []string{"operator"}, s.labels)
		switch v.Kind {
		case meter.Counter:
			s.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, v.Sum, operator)
		case meter.Gauge:
			desc = prometheus.NewDesc(name, help, []string{"operator", "partition"}, s.labels)
			s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, v.Sum, operator, number(v.Partition))
		case meter.Distribution:
			buckets := map[float64]uint64{}
			for i, bound := range v.Bounds {
				buckets[bound] = v.AtMost[i]
			}
			s.out <- prometheus.MustNewConstHistogram(desc, v.Count, v.Sum, buckets, operator)
		}
	}
}

func (s scrape) counters(snapshot *status.Status) {
	a := &snapshot.Activity
	s.count("records_processed_total", snapshot.Processed)
	s.count("records_repartitioned_total", snapshot.Repartitioned)
	s.count("records_produced_total", snapshot.Produced)
	for reason := range task.Reasons {
		s.count("records_dropped_total", snapshot.Dropped[reason.String()], reason.String())
	}
	for topic, n := range a.Consumed {
		s.count("topic_records_total", n, topic)
	}
	for _, n := range s.view.Graph.Nodes {
		counts, id := countsOf(a, n), strconv.Itoa(n.ID)
		s.value("operator_busy_seconds_total", float64(counts.Nanos)/1e9, id, n.Title())
		if n.Sink == nil { // The producer's meters count for those.
			s.count("operator_records_total", counts.Forwarded, id, n.Title())
		}
		for reason, count := range counts.Dropped {
			if count > 0 {
				s.count("operator_dropped_total", count, id, n.Title(), task.Reason(reason).String())
			}
		}
	}
	s.histogram("end_to_end_latency_seconds", a.Latency)
	s.histogram("commit_duration_seconds", a.CommitLatency)
	s.count("rebalances_total", snapshot.Rebalances)
	s.count("recoveries_total", snapshot.Recoveries)
	s.count("retries_total", s.view.Queries.Retries(), "query")
	s.count("retries_total", a.GlobalRetries, "global")
}

func (s scrape) tasks(snapshot *status.Status) {
	restores := func(stores []status.Restore, role string) {
		for _, r := range stores {
			s.count("restore_remaining_records", max(0, r.End-r.Position), r.Store, number(r.Partition), role)
			s.count("restore_applied_records", r.Records, r.Store, number(r.Partition), role)
		}
	}
	roles := map[status.Role]int64{status.RoleActive: 0, status.RoleRestoring: 0, status.RoleStandby: 0}
	for _, t := range snapshot.Tasks {
		roles[t.Role]++
		if restores(t.Stores, string(t.Role)); t.Role != status.RoleActive {
			continue
		}
		if s.count("cache_bytes", t.CacheBytes, t.ID.String()); t.StreamTime >= 0 {
			s.value("stream_time_seconds", float64(t.StreamTime)/1000, t.ID.String())
		}
		for _, in := range t.Inputs {
			if in.Lag >= 0 {
				s.count("lag_records", in.Lag, in.Topic, number(in.Partition))
			}
		}
	}
	restores(snapshot.Globals, "global")
	for role, n := range roles {
		s.count("tasks", n, string(role))
	}
}

func number(partition int32) string { return strconv.Itoa(int(partition)) }
