package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
)

// warmUpPercent of a run's records are not timed.
const warmUpPercent = 30

// run is one process's figures, and what it wrote.
type run struct {
	figures
	side   side
	output fingerprint
}

func (h *harness) scaled(n int64) int64 { return max(1, int64(float64(n)*h.scale)) }

// compare measures both sides, taking turns so that a slow spell of the machine hits both.
func (h *harness) compare(ctx context.Context, w workload) error {
	delete(h.results.Workloads, w.name)
	t, err := w.trial(h.scaled)
	if err != nil {
		return err
	}
	own := t
	own.topology = cmp.Or(w.freshetTopology, t.topology)
	javaJob := fmt.Sprint(t.topology, t.inputs[0].name)
	var ours, floors []run
	theirs := h.javaRuns[javaJob]
	for i := range h.runs {
		r, err := h.measure(ctx, w.name, freshet, own)
		if err != nil {
			return err
		}
		least, err := h.measure(ctx, w.name, floorSide, own)
		if err != nil {
			return err
		}
		if ours, floors = append(ours, r), append(floors, least); h.java && len(theirs) <= i {
			if r, err = h.measureJava(ctx, w.name, t, theirs); err != nil {
				return err
			}
			theirs = append(theirs, r)
		}
	}
	h.javaRuns[javaJob] = theirs
	if err := agree(slices.Concat(ours, theirs, floors)); err != nil {
		return err
	}
	h.results.Workloads[w.name] = comparison{pair[figures]{median(ours), median(theirs)}, median(floors)}
	return nil
}

// agree returns an error unless all runs wrote the same.
func agree(runs []run) error {
	for _, r := range runs {
		if r.output != runs[0].output {
			return fmt.Errorf("the outputs disagree: a run of %s gave %+v, and one of %s %+v", runs[0].side, runs[0].output, r.side, r.output)
		}
	}
	return nil
}

// measureJava tries each collector on a workload's first run, and keeps to the better.
func (h *harness) measureJava(ctx context.Context, name string, t trial, earlier []run) (best run, err error) {
	candidates := collectors
	if len(earlier) > 0 {
		candidates = []string{earlier[0].Collector}
	} else if h.collector != "" {
		candidates = []string{h.collector}
	}
	for _, collector := range candidates {
		r, err := h.measure(ctx, name, side(collector), t)
		if err != nil {
			return r, err
		}
		if r.Collector = collector; r.RecordsPerCPUSecond > best.RecordsPerCPUSecond {
			best = r
		}
	}
	return best, nil
}

// prepare loads a trial's inputs, and returns its job.
func (h *harness) prepare(ctx context.Context, name string, s side, t trial) (app.Job, error) {
	job := app.Job{Topology: t.topology, Mode: app.Drain, Settings: t.settings}
	for _, in := range t.inputs {
		topic, cleanup := in.name, "delete"
		job.Records += in.units
		if t.restore {
			// The changelog's name fixes application.id, so each kind of process needs its own copy.
			// The floor is no member of the group, and reads Freshet's.
			id := in.name + "-" + strings.ToLower(strings.Fields(s.String())[0])
			if s == floorSide {
				id = in.name + "-freshet"
			}
			if err := h.load(ctx, id+"-"+app.Store+"-changelog", in, "compact"); err != nil {
				return job, err
			}
			// Java does not leave its group, and the next run must not wait long for that.
			job.Mode, job.Settings = app.Restore, map[string]string{config.ApplicationID: id, config.SessionTimeoutMs: "10000"}
			maps.Copy(job.Settings, t.settings)
			in = raw(0, 1, 8)
			topic = in.name
		}
		if err := h.load(ctx, topic, in, cleanup); err != nil {
			return job, err
		}
		job.Inputs = append(job.Inputs, topic)
	}
	// Freshet reports a restore's progress only once a second, which is too coarse for a mark.
	if !t.whole && s != floorSide && (!t.restore || s.java()) {
		job.WarmUp = job.Records * warmUpPercent / 100
	}
	if h.profile {
		if job.Profile = filepath.Join(h.out, name); s == released {
			job.Profile += "-" + s.String()
		}
	}
	return job, nil
}

// measure runs a trial once, and checks its output against the input.
func (h *harness) measure(ctx context.Context, name string, s side, t trial) (r run, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", s, err)
		}
	}()
	r.side = s
	job, err := h.prepare(ctx, name, s, t)
	if err != nil {
		return r, err
	}
	p, err := h.start(ctx, s, job, t.inputs[0].partitions)
	if err != nil {
		return r, err
	}
	defer p.release()
	if r.figures, err = p.time(); err != nil {
		return r, err
	}
	if s == freshet {
		cfg, err := p.job.Config()
		if err != nil {
			return r, err
		}
		r.BudgetMB = float64(cfg.Streams().Int(config.MemoryMaxBytes) >> 20)
	}
	say("  %-13s %9.0f records/s %9.0f per CPU-second (%.0f ns) %5.0f MB, first after %.2f s, JIT %.0f%%",
		s, r.RecordsPerSecond, r.RecordsPerCPUSecond, 1e9/r.RecordsPerCPUSecond, r.PeakMB, r.FirstRecordSeconds, 100*r.JITShare)
	if t.restore {
		r.output, err = checkRestored(p, t.inputs[0])
	} else if err = p.stop(); err == nil {
		r.output, err = h.checkOutput(ctx, p.job, t)
	}
	return r, err
}

// time follows the marks of a run that ends by itself. A JVM is not charged for compiling, which in
// a longer run would come to nothing.
func (p *process) time() (figures, error) {
	first, err := p.await("first")
	from := first
	if err == nil && p.job.WarmUp > 0 {
		from, err = p.await("warm")
	}
	if err != nil {
		return figures{}, err
	}
	done, err := p.await("done")
	if err != nil {
		return figures{}, err
	}
	records, cpu, jit := float64(done.number-from.number), done.cpu-from.cpu, done.jit-from.jit
	if records <= 0 || cpu <= jit {
		return figures{}, fmt.Errorf("a run of %d records is too short to time: raise -scale", p.job.Records)
	}
	return figures{
		RecordsPerSecond: records / done.at.Sub(from.at).Seconds(), RecordsPerCPUSecond: records / (cpu - jit), JITShare: jit / cpu,
		PeakMB: done.peakMB, FirstRecordSeconds: first.at.Sub(p.started).Seconds(), Records: p.job.Records, Runs: 1,
	}, nil
}

// median takes each figure's own median, or gives nil for no runs.
func median(runs []run) *figures {
	if len(runs) == 0 {
		return nil
	}
	return &figures{
		RecordsPerSecond:    medianOf(runs, func(r run) float64 { return r.RecordsPerSecond }),
		RecordsPerCPUSecond: medianOf(runs, func(r run) float64 { return r.RecordsPerCPUSecond }),
		PeakMB:              medianOf(runs, func(r run) float64 { return r.PeakMB }),
		FirstRecordSeconds:  medianOf(runs, func(r run) float64 { return r.FirstRecordSeconds }),
		JITShare:            medianOf(runs, func(r run) float64 { return r.JITShare }),
		Records:             runs[0].Records, Runs: len(runs), Collector: runs[0].Collector, BudgetMB: runs[0].BudgetMB,
	}
}

func medianOf[T any](runs []T, figure func(T) float64) float64 {
	var all []float64
	for _, r := range runs {
		all = append(all, figure(r))
	}
	slices.Sort(all)
	return (all[(len(all)-1)/2] + all[len(all)/2]) / 2
}
