package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// job is one run of a row's app. All settings but the budget are the defaults.
type job struct {
	Row, Broker, Prefix, Dir, Profile string
	Budget                            int64 // MiB
	// Restore has it stop once its tasks run, where otherwise it reads its input to the end.
	Restore bool
}

// report is what an app prints as it ends.
type report struct {
	Peak     int64 // MiB
	Restored int64
	Err      string
}

func (j job) id() string     { return fmt.Sprintf("%s-%d", j.Prefix, j.Budget) }
func (j job) output() string { return j.id() + "-out" }

func inputName(prefix string, i int) string { return fmt.Sprintf("%s-in%d", prefix, i) }

func runApp(description string) error {
	var j job
	if err := json.Unmarshal([]byte(description), &j); err != nil {
		return err
	}
	if j.Profile != "" {
		go profileLargestHeap(j.Profile)
	}
	var r report
	var restored atomic.Int64
	if err := j.run(&restored); err != nil {
		r.Err = err.Error()
	}
	// The figure that wait(2) gives would count the harness, whose memory this process began with.
	self, err := procfs.Self()
	if err != nil {
		return fmt.Errorf("reading peak memory needs Linux's /proc: %w", err)
	}
	status, err := self.NewStatus()
	if err != nil {
		return err
	}
	r.Peak, r.Restored = int64(status.VmHWM+1<<20-1)>>20, restored.Load()
	return json.NewEncoder(os.Stdout).Encode(r)
}

func (j job) run(restored *atomic.Int64) error {
	r := rows[slices.IndexFunc(rows, func(r row) bool { return r.name == j.Row })]
	b := streams.NewBuilder()
	var inputs []topic
	for i := range r.inputs {
		inputs = append(inputs, serde.NewTopic(inputName(j.Prefix, i), serde.Int64(), serde.String()))
	}
	r.build(b, inputs).To(serde.NewTopic(j.output(), serde.Int64(), serde.Int64()))
	topology, err := b.Build()
	if err != nil {
		return err
	}
	cfg, err := config.New(config.Map{config.ApplicationID: j.id(), config.BootstrapServers: j.Broker, config.StateDir: j.Dir, config.MemoryMaxBytes: j.Budget << 20})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	app, err := streams.New(topology, cfg, append(r.options,
		streams.Logger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))),
		streams.OnRestore(func(progress streams.Restore) {
			if progress.Done {
				restored.Add(progress.Records)
			}
		}),
		streams.OnPhase(func(_, to streams.Phase) {
			if j.Restore && to == streams.Running {
				stop()
			}
		}))...)
	if err != nil {
		return err
	}
	if j.Restore {
		return app.Run(ctx)
	}
	_, err = app.RunToEnd(ctx)
	return err
}

// profileLargestHeap rewrites the file whenever a collection has found more live memory than any before.
func profileLargestHeap(path string) {
	live, largest := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
	for range time.Tick(10 * time.Millisecond) {
		if metrics.Read(live); live[0].Value.Uint64() <= largest {
			continue
		}
		largest = live[0].Value.Uint64()
		var profile bytes.Buffer
		err := pprof.WriteHeapProfile(&profile)
		if err == nil {
			err = os.WriteFile(path, profile.Bytes(), 0o600)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "no profile:", err)
			return
		}
	}
}
