package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// The goals: a command's time over that of a restore from the changelog, and the commit intervals by
// which a save may lengthen an instance's longest wait between two commits.
const mostRestores, mostHeldIntervals = 2, 5

// savepointCost compares the tool's commands with an app's restore of the same keys.
type savepointCost struct {
	Keys     int64         `json:"keys"`
	BudgetMB float64       `json:"budget_mb"`
	Replay   commandCost   `json:"changelog_restore"`
	Commands []commandCost `json:"commands"`
	// Usual and Saving are the longest waits between an instance's commits, in milliseconds.
	Usual  float64 `json:"usual_gap_ms"`
	Saving float64 `json:"saving_gap_ms"`
}

type commandCost struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
	PeakMB  float64 `json:"peak_rss_mb"`
}

func medianCost(runs []commandCost) commandCost {
	return commandCost{runs[0].Name, medianOf(runs, func(c commandCost) float64 { return c.Seconds }), medianOf(runs, func(c commandCost) float64 { return c.PeakMB })}
}

func (h *harness) savepoint(ctx context.Context) error {
	h.results.Savepoint = nil
	dir, err := os.MkdirTemp("", "freshet-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // At worst a temporary folder remains.
	t := savepointTool{h, filepath.Join(dir, "freshet")}
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", t.path, "./cmd/freshet")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the tool: %w: %s", err, out)
	}
	cost := &savepointCost{Keys: h.scaled(10e6)}
	var runs [4][]commandCost
	for range h.runs {
		costs, err := t.saveAndRestore(ctx, cost)
		if err != nil {
			return err
		}
		for i, c := range costs {
			say("  %-24s %.2f s, %.0f MB", c.Name, c.Seconds, c.PeakMB)
			runs[i] = append(runs[i], c)
		}
	}
	cost.Replay, cost.Commands = medianCost(runs[0]), []commandCost{medianCost(runs[1]), medianCost(runs[2]), medianCost(runs[3])}
	if err := t.holdUp(ctx, cost); err != nil {
		return err
	}
	h.results.Savepoint = cost
	return nil
}

type savepointTool struct {
	*harness
	path string
}

func (t savepointTool) newPlace() string { return filepath.Join(filepath.Dir(t.path), rand.Text()) }

func (t savepointTool) run(ctx context.Context, name, id string, args ...string) (commandCost, error) {
	cmd := exec.CommandContext(ctx, t.path, append([]string{"savepoint", "--brokers", t.broker, "--application-id", id}, args...)...)
	cmd.Stderr = os.Stderr
	began, cost := time.Now(), commandCost{Name: name}
	if err := cmd.Start(); err != nil {
		return cost, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	// What the kernel reports after the exit includes this process's own peak, from before the exec.
	for p := (&process{cmd: cmd}); ; {
		select {
		case err := <-ended:
			cost.Seconds = time.Since(began).Seconds()
			return cost, err
		case <-time.After(20 * time.Millisecond):
			cost.PeakMB = max(cost.PeakMB, p.read().peakMB)
		}
	}
}

// saveAndRestore times an app's restore, its save, and two restores of that. It checks each clone's store.
func (t savepointTool) saveAndRestore(ctx context.Context, cost *savepointCost) (costs []commandCost, err error) {
	log, place := distinct(cost.Keys), t.newPlace()
	job, err := t.prepare(ctx, "savepoint", freshet, trial{topology: "count", inputs: []input{log}, restore: true})
	if err != nil {
		return nil, err
	}
	err = t.replay(ctx, job, log, func(p *process, f figures) error {
		cfg, err := p.job.Config()
		if err != nil {
			return err
		}
		cost.BudgetMB = float64(cfg.Streams().Int(config.MemoryMaxBytes) >> 20)
		saved, err := t.run(ctx, "create", job.Settings[config.ApplicationID], "create", place)
		costs = []commandCost{{"changelog restore", float64(cost.Keys) / f.RecordsPerSecond, f.PeakMB}, saved}
		return err
	})
	for _, extra := range []string{"", " --partitions 5"} {
		if err != nil {
			break
		}
		id, args := "bench-"+rand.Text()[:8], []string{"restore", place, "--execute"}
		if extra != "" {
			args = append(args, "--partitions=5")
		}
		var restored commandCost
		restored, err = t.run(ctx, "restore"+extra, id, args...)
		if costs, job.Settings[config.ApplicationID] = append(costs, restored), id; err == nil {
			err = t.replay(ctx, job, log, func(*process, figures) error { return nil })
		}
	}
	return costs, errors.Join(err, os.RemoveAll(place))
}

// replay has an app restore its store, checks that, and calls then before the app's topics are deleted.
func (t savepointTool) replay(ctx context.Context, job app.Job, log input, then func(*process, figures) error) error {
	p, err := t.start(ctx, freshet, job, log.partitions)
	if err != nil {
		return err
	}
	defer p.release()
	f, err := p.time()
	if err == nil {
		err = checkDistinct(p, log)
	}
	if err != nil {
		return err
	}
	return then(p, f)
}

// checkDistinct compares the app's digest of its store with that of a changelog which has each key once.
func checkDistinct(p *process, log input) error {
	got, err := p.await("digest")
	if err != nil {
		return err
	}
	var want int64
	for r := range log.records {
		want += int64(crc32.ChecksumIEEE(r.Key)) * int64(binary.BigEndian.Uint64(r.Value))
	}
	if got.number != want {
		return fmt.Errorf("the restored store's digest is %d, but should be %d", got.number, want)
	}
	return p.stop()
}

// holdUp saves two instances that count words at full speed under exactly-once, again and again.
func (t savepointTool) holdUp(ctx context.Context, cost *savepointCost) error {
	const settle, calm, saves = 2 * time.Second, 4 * time.Second, 5
	in, err := book(max(t.scaled(1500), 500)) // It must outlast those times.
	if err != nil {
		return err
	}
	id := "bench-" + rand.Text()[:8]
	settings := map[string]string{config.ApplicationID: id, config.ProcessingGuarantee: config.ExactlyOnceV2, config.CommitIntervalMs: "100", config.HeartbeatIntervalMs: "500"}
	job, err := t.prepare(ctx, "savepoint", freshet, trial{topology: "wordcount", inputs: []input{in}, settings: settings, whole: true})
	if err != nil {
		return err
	}
	var both []*process
	for range 2 {
		p, err := t.start(ctx, freshet, job, in.partitions)
		if err != nil {
			return err
		}
		defer p.release()
		both = append(both, p)
	}
	for _, p := range both {
		if _, err := p.await("first"); err != nil {
			return err
		}
	}
	time.Sleep(settle)
	usual := time.Now()
	time.Sleep(calm)
	began := time.Now()
	var ended time.Time // of the last save that the app outlasted
	for range saves {
		place := t.newPlace()
		saved, err := t.run(ctx, "create", id, "create", place)
		if err = errors.Join(err, os.RemoveAll(place)); err != nil {
			return err
		}
		now := time.Now()
		if time.Sleep(time.Second); slices.ContainsFunc(both, func(p *process) bool { return len(p.marks) > 0 }) {
			break
		}
		say("  %-24s %.2f s, %.0f MB", "create, of a busy app", saved.Seconds, saved.PeakMB)
		ended = now
	}
	if ended.IsZero() {
		return errors.New("the app finished its input during the first save: raise -scale")
	}
	for _, p := range both {
		_ = p.stop() // It reports that it has not reached its input's end.
	}
	last := map[int64]time.Time{}
	err = t.read(ctx, manifest.Topic(id), func(r *kgo.Record) {
		if r.Partition != manifest.Positions(id).Partition {
			return
		}
		switch before := last[r.ProducerID]; {
		case before.Before(usual) || before.After(ended):
		case r.Timestamp.Before(began):
			cost.Usual = max(cost.Usual, float64(r.Timestamp.Sub(before).Milliseconds()))
		default:
			cost.Saving = max(cost.Saving, float64(r.Timestamp.Sub(before).Milliseconds()))
		}
		last[r.ProducerID] = r.Timestamp
	})
	if err == nil && (cost.Usual == 0 || cost.Saving == 0) {
		return errors.New("the app made no commits to measure")
	}
	return err
}

func (r *results) savepointTable() string {
	t := newTable("Measure", "Without a savepoint", "With", "Peak MB", "Target", "Goals")
	if s := r.Savepoint; s != nil {
		for _, c := range s.Commands {
			t.row(fmt.Sprintf("`%s`, %s keys", c.Name, short(s.Keys)), fmt.Sprintf("%.1f s", s.Replay.Seconds), fmt.Sprintf("%.1f s, **%.2fx**", c.Seconds, c.Seconds/s.Replay.Seconds),
				fmt.Sprintf("%.0f", c.PeakMB), fmt.Sprintf("%dx, %.0f MB", mostRestores, s.BudgetMB),
				verdict(goal{"time", c.Seconds <= mostRestores*s.Replay.Seconds}, goal{"memory", figures{PeakMB: c.PeakMB, BudgetMB: s.BudgetMB}.withinBudget()}))
		}
		t.row("Longest wait between commits", fmt.Sprintf("%.0f ms", s.Usual), fmt.Sprintf("%.0f ms", s.Saving), "", fmt.Sprintf("%d intervals more", mostHeldIntervals),
			verdict(goal{"wait", s.Saving <= s.Usual+100*mostHeldIntervals}))
	}
	return t.String()
}
