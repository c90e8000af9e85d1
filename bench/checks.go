package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/observe"
)

const (
	steadyRate = 20_000 // records a second
	// At full scale, a steady load or an idle app is timed for fullSpan, after a warm-up.
	fullSpan = 15 * time.Second
)

var lingers = []string{"100", "0"}

// both measures something once on each side. Java gets G1, its default, which is made for short pauses.
func both[T any](h *harness, measure func(side) (T, error)) (p pair[T], err error) {
	ours, err := measure(freshet)
	if p.Freshet = &ours; err != nil || !h.java {
		return p, err
	}
	theirs, err := measure(side(cmp.Or(h.collector, "G1")))
	p.Java = &theirs
	return p, err
}

func (h *harness) span() time.Duration {
	return max(time.Second, time.Duration(float64(fullSpan)*min(h.scale, 1)))
}

func (h *harness) latency(ctx context.Context) error {
	h.results.Latency = map[string]pair[latency]{}
	for _, linger := range lingers {
		var ours, theirs []latency
		for range h.runs {
			p, err := both(h, func(s side) (latency, error) { return h.measureLatency(ctx, s, linger, h.span()) })
			if err != nil {
				return err
			}
			if ours = append(ours, *p.Freshet); p.Java != nil {
				theirs = append(theirs, *p.Java)
			}
		}
		h.results.Latency[linger] = pair[latency]{medianLatency(ours), medianLatency(theirs)}
	}
	return nil
}

func medianLatency(runs []latency) *latency {
	if len(runs) == 0 {
		return nil
	}
	return &latency{medianOf(runs, func(l latency) float64 { return l.Median }), medianOf(runs, func(l latency) float64 { return l.P99 })}
}

// measureLatency times records through the copy topology, from when each was due to be sent until
// a read_committed consumer has it.
func (h *harness) measureLatency(ctx context.Context, s side, linger string, span time.Duration) (latency, error) {
	id := fmt.Sprintf("bench-latency-%d", time.Now().UnixNano())
	in := id + "-in"
	defer h.forget(ctx, id)
	if err := h.create(ctx, in, defaultPartitions, "delete"); err != nil {
		return latency{}, err
	}
	job := app.Job{Topology: "copy", Mode: app.Serve, Inputs: []string{in}, Settings: map[string]string{config.LingerMs: linger}}
	p, err := h.start(ctx, s, job, defaultPartitions)
	if err != nil {
		return latency{}, err
	}
	defer p.release()
	client, err := h.producer(in, kgo.ProducerLinger(0), kgo.ConsumeTopics(p.job.Output),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return latency{}, err
	}
	defer client.Close()
	numbered := func(i int64) *kgo.Record {
		return &kgo.Record{Key: userKey(i % 1000), Value: binary.BigEndian.AppendUint64(make([]byte, 0, 100), uint64(i))[:100]}
	}
	if err := client.ProduceSync(ctx, numbered(-1)).FirstErr(); err != nil {
		return latency{}, err
	}
	if _, err := p.await("first"); err != nil {
		return latency{}, err
	}

	timed := int64(span.Seconds() * steadyRate)
	start := time.Now()
	due := func(i int64) time.Time { return start.Add(time.Duration(i) * (time.Second / steadyRate)) }
	ctx, cancel := context.WithDeadlineCause(ctx, due(2*timed).Add(patience), errors.New("some records never came out"))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for i := int64(0); i < 2*timed && ctx.Err() == nil; i++ {
			if wait := time.Until(due(i)); wait > 0 {
				time.Sleep(max(wait, time.Millisecond))
			}
			client.Produce(ctx, numbered(i), nil) // A record that fails never comes out.
		}
		return nil
	})
	var took []time.Duration
	group.Go(func() error {
		for int64(len(took)) < timed {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			now := time.Now()
			fetches.EachRecord(func(r *kgo.Record) {
				if i := app.Serial(r.Value); i >= timed {
					took = append(took, now.Sub(due(i)))
				}
			})
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return latency{}, err
	}
	slices.Sort(took)
	l := latency{took[len(took)/2].Seconds() * 1000, took[len(took)*99/100].Seconds() * 1000}
	say("  %-13s linger.ms=%s: median %.1f ms, p99 %.1f ms", s, linger, l.Median, l.P99)
	return l, p.stop()
}

// idle measures the share of a core that the window app takes once its input is used up.
func (h *harness) idle(ctx context.Context) (err error) {
	in := bids(10_000)
	if err := h.load(ctx, in.name, in, "delete"); err != nil {
		return err
	}
	h.results.IdlePercent = pair[float64]{}
	percent, err := both(h, func(s side) (float64, error) {
		p, err := h.start(ctx, s, app.Job{Topology: "window", Mode: app.Serve, Inputs: []string{in.name}}, in.partitions)
		if err != nil {
			return 0, err
		}
		defer p.release()
		if _, err := p.await("first"); err != nil {
			return 0, err
		}
		settleErr, from := observe.Sleep(ctx, h.span()), p.read()
		waitErr, to := observe.Sleep(ctx, h.span()), p.read()
		percent := 100 * (to.cpu - from.cpu) / to.at.Sub(from.at).Seconds()
		say("  %-13s %.2f%% of a core", s, percent)
		return percent, errors.Join(settleErr, waitErr, from.err, to.err, p.stop())
	})
	if err == nil {
		h.results.IdlePercent = percent
	}
	return err
}

// scaling runs Freshet on pairs of trials, the second with ten times as much of something.
func (h *harness) scaling(ctx context.Context) error {
	few, many := h.scaled(1e6), h.scaled(10e6)
	base := raw(many, few, 8)
	h.results.Scaling = slices.DeleteFunc(h.results.Scaling, func(g growth) bool { return g.Name != timersName })
	done := map[string]*figures{}
	for _, c := range []struct {
		name, change string
		trials       [2]trial
	}{
		{"keys", fmt.Sprintf("%s to %s keys, %[2]s records", short(few), short(many)),
			[2]trial{tableOf("count", base), tableOf("count", raw(many, many, 8))}},
		{"records", fmt.Sprintf("%s to %s records, %[1]s keys", short(few), short(many)),
			[2]trial{tableOf("count", raw(few, few, 8)), tableOf("count", base)}},
		{"partitions", fmt.Sprintf("4 to 40 partitions, %s records, %s keys", short(many), short(few)),
			[2]trial{tableOf("count", base), tableOf("count", base.over(40))}},
		{"restore", fmt.Sprintf("%s to %s records and keys", short(few), short(many)),
			[2]trial{restoreOf(few), restoreOf(many)}},
		{"slice", fmt.Sprintf("40 slices that grow to %s and to %s numbers", short(few/40), short(many/40)),
			[2]trial{tableOf("slice", raw(few, 40, 8)), tableOf("slice", raw(many, 40, 8))}},
	} {
		var both [2]figures
		for i, t := range c.trials {
			key := t.topology + "-" + t.inputs[0].name
			if t.whole = true; done[key] == nil {
				say("  %s", key)
				r, err := h.measure(ctx, key, freshet, t)
				if err != nil {
					return err
				}
				done[key] = &r.figures
			}
			both[i] = *done[key]
		}
		h.results.Scaling = append(h.results.Scaling, growth{c.name, c.change, both[0], both[1]})
	}
	return nil
}

// async compares the two maps on a slow call. The synchronous one has a thread for each partition.
func (h *harness) async(ctx context.Context) error {
	h.results.Async = nil
	rates := map[string]float64{}
	for topology, records := range map[string]int64{"sync": max(400, h.scaled(4000)), "async": max(40_000, h.scaled(400_000))} {
		r, err := h.measure(ctx, topology, freshet, callsOf(topology, records))
		if err != nil {
			return err
		}
		rates[topology] = r.RecordsPerSecond
	}
	h.results.Async = rates
	return nil
}

func callsOf(topology string, records int64) trial {
	t := streamOf(topology, raw(records, 10_000, 100))
	t.whole, t.ordered, t.settings = true, true, map[string]string{config.NumStreamThreads: "4"}
	return t
}
