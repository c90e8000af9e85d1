package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/observe"
)

const (
	// leastShare is the goal for today's rate over the release's.
	leastShare = 0.8
	// mostCommits is the goal for what each repartition adds to a final result, in commit intervals.
	mostCommits = 3
	// liveRate is in records a second.
	liveRate = 2000
)

// watermarkCost compares today's code with the release that had no watermarks.
type watermarkCost struct {
	Backlogs []backlogCost `json:"backlogs"`
	Finals   []finalDelay  `json:"finals"`
}

type backlogCost struct {
	Name     string  `json:"name"`
	Today    figures `json:"today"`
	Released figures `json:"released"`
	// Counted is the share of the records that the release did not drop as late.
	Counted float64 `json:"counted"`
}

// finalDelay is the time from a window's end until its result is read, in milliseconds.
type finalDelay struct {
	Guarantee    string  `json:"guarantee"`
	CommitMs     int     `json:"commit_ms"`
	Repartitions int     `json:"repartitions"`
	Today        latency `json:"today"`
	Released     latency `json:"released"`
}

func (h *harness) watermarks(ctx context.Context) error {
	h.results.Watermarks = nil
	err := h.buildRelease(ctx)
	if err != nil {
		return err
	}
	var cost watermarkCost
	if cost.Backlogs, err = h.compareBacklogs(ctx); err != nil {
		return err
	}
	if cost.Finals, err = h.compareFinals(ctx); err == nil {
		h.results.Watermarks = &cost
	}
	return err
}

func (h *harness) compareBacklogs(ctx context.Context) (all []backlogCost, err error) {
	n := h.scaled(4e6)
	apart := tableOf("rekeyed", bids(n))
	apart.inputs = append(apart.inputs, bids(n).earlier(24*time.Hour))
	for _, c := range []struct {
		name string
		trial
	}{
		{"No grace period", tableOf("rekeyed", bids(n))},
		{"A grace period that covers the backlog", tableOf("rekeyed-graced", bids(n))},
		{"Two topics a day apart, no grace period", apart},
	} {
		say("  %s", c.name)
		runs := map[side][]run{}
		for range h.runs {
			for _, s := range []side{freshet, released} {
				c.whole, c.lossy, c.settings = true, s == released, tuned
				r, err := h.measure(ctx, c.topology, s, c.trial)
				if err != nil {
					return nil, err
				}
				runs[s] = append(runs[s], r)
			}
		}
		counted := medianOf(runs[released], func(r run) float64 { return float64(r.output.Total) / float64(r.Records) })
		all = append(all, backlogCost{c.name, *median(runs[freshet]), *median(runs[released]), counted})
	}
	return all, nil
}

func (h *harness) compareFinals(ctx context.Context) (all []finalDelay, err error) {
	for _, d := range []finalDelay{
		{Guarantee: config.AtLeastOnce, CommitMs: 1000, Repartitions: 1}, {Guarantee: config.AtLeastOnce, CommitMs: 1000, Repartitions: 2},
		{Guarantee: config.ExactlyOnceV2, CommitMs: 100, Repartitions: 1}, {Guarantee: config.ExactlyOnceV2, CommitMs: 100, Repartitions: 2},
	} {
		if d.Today, err = h.measureFinals(ctx, freshet, d); err != nil {
			return nil, err
		}
		if d.Released, err = h.measureFinals(ctx, released, d); err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return all, nil
}

// measureFinals runs two instances on live input, of which one partition stays empty.
func (h *harness) measureFinals(ctx context.Context, s side, d finalDelay) (latency, error) {
	id := fmt.Sprintf("bench-finals-%d", time.Now().UnixNano())
	in := id + "-in"
	defer h.forget(ctx, id)
	if err := h.create(ctx, in, defaultPartitions, "delete"); err != nil {
		return latency{}, err
	}
	job := app.Job{Topology: fmt.Sprint("final-", d.Repartitions), Mode: app.Serve, Inputs: []string{in}, Settings: map[string]string{
		config.ApplicationID: id, config.ProcessingGuarantee: d.Guarantee, config.CommitIntervalMs: strconv.Itoa(d.CommitMs), config.HeartbeatIntervalMs: "200",
	}}
	var outputs []string
	for range 2 {
		p, err := h.start(ctx, s, job, defaultPartitions)
		if err != nil {
			return latency{}, err
		}
		defer p.release()
		outputs = append(outputs, p.job.Output)
	}
	client, err := h.producer(in, kgo.ProducerLinger(0), kgo.ConsumeTopics(outputs...), kgo.FetchMaxWait(100*time.Millisecond), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return latency{}, err
	}
	defer client.Close()

	from := time.Now().Add(5 * time.Second)
	until := from.Add(h.span())
	ctx, cancel := context.WithDeadlineCause(ctx, until.Add(patience), errors.New("the last final results never came"))
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { sendLive(ctx, client); return nil })
	took, err := readFinals(ctx, client, outputs, from, until)
	cancel()
	if err = errors.Join(err, group.Wait()); err != nil {
		return latency{}, err
	}
	l := latency{took[len(took)/2].Seconds() * 1000, took[len(took)*99/100].Seconds() * 1000}
	say("  %-13s %s, %d repartitions: median %.0f ms, p99 %.0f ms", s, d.Guarantee, d.Repartitions, l.Median, l.P99)
	return l, nil
}

func sendLive(ctx context.Context, client *kgo.Client) {
	const pause = 5 * time.Millisecond
	placed := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for i := int64(0); observe.Sleep(ctx, pause) == nil; {
		for sent := 0; sent < int(liveRate*pause/time.Second); i++ {
			r := &kgo.Record{Key: userKey(i % 100), Value: binary.BigEndian.AppendUint64(nil, uint64(i)), Timestamp: time.Now()}
			if placed.Partition(r, defaultPartitions) > 0 {
				client.Produce(context.WithoutCancel(ctx), r, nil)
				sent++
			}
		}
	}
}

// readFinals returns, in order, the delays of the results of the windows that end in a stretch of time.
func readFinals(ctx context.Context, client *kgo.Client, outputs []string, from, until time.Time) (took []time.Duration, err error) {
	for done := map[string]bool{}; len(done) < len(outputs); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, errors.Join(context.Cause(ctx), err)
		}
		now := time.Now()
		fetches.EachRecord(func(r *kgo.Record) {
			end := time.UnixMilli(int64(binary.BigEndian.Uint64(r.Key[len(r.Key)-8:]))).Add(app.FinalWindow)
			if end.After(until) {
				done[r.Topic] = true
			} else if end.After(from) {
				took = append(took, now.Sub(end))
			}
		})
	}
	if slices.Sort(took); len(took) == 0 {
		return nil, errors.New("no final result came in time")
	}
	return took, nil
}

func (c *watermarkCost) backlogTable() string {
	t := newTable("Backlog", "Records", "Per second", "Ratio", "Per CPU-second", "Peak MB", "Counted by the release", "Goals")
	for i := 0; c != nil && i < len(c.Backlogs); i++ {
		b := c.Backlogs[i]
		share := b.Today.RecordsPerSecond / b.Released.RecordsPerSecond
		t.row(b.Name, short(b.Today.Records), short(b.Today.RecordsPerSecond)+" / "+short(b.Released.RecordsPerSecond), fmt.Sprintf("**%.2f**", share),
			short(b.Today.RecordsPerCPUSecond)+" / "+short(b.Released.RecordsPerCPUSecond), fmt.Sprintf("%.0f / %.0f", b.Today.PeakMB, b.Released.PeakMB),
			fmt.Sprintf("%.0f%%", 100*b.Counted), verdict(goal{"rate", share >= leastShare}, goal{"memory", b.Today.withinBudget()}))
	}
	return t.String()
}

func (c *watermarkCost) finalTable() string {
	t := newTable("Guarantee", "Commit interval", "Repartitions", "Median", "99th percentile", "Intervals added for each", "Goal")
	for i := 0; c != nil && i < len(c.Finals); i++ {
		d := c.Finals[i]
		added := (d.Today.P99 - d.Released.P99) / float64(d.CommitMs*d.Repartitions)
		t.row("`"+d.Guarantee+"`", fmt.Sprint(d.CommitMs, " ms"), strconv.Itoa(d.Repartitions), fmt.Sprintf("%.0f / %.0f ms", d.Today.Median, d.Released.Median),
			fmt.Sprintf("%.0f / %.0f ms", d.Today.P99, d.Released.P99), fmt.Sprintf("**%.1f**", added), verdict(goal{"delay", added <= mostCommits}))
	}
	return t.String()
}
