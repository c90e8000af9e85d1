// Package app is Freshet's side of the benchmark. It uses only the public API.
//
// An app prints marks, such as "@done 1000", at which the harness reads its clocks. It stops when
// its standard input ends. Java's side, freshet.bench.Main, does the same.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
)

// The modes of a Job.
const (
	// Drain processes the input that there is. Its marks are first, warm and done.
	Drain = "drain"
	// Restore rebuilds the store. Its marks are first, done, and a digest of the store.
	Restore = "restore"
	// Serve runs until it is stopped. Its mark is first.
	Serve = "serve"
)

// Job is one run of a topology.
type Job struct {
	Topology string   `json:"topology"`
	Mode     string   `json:"mode"`
	Inputs   []string `json:"inputs"`
	Output   string   `json:"output"`
	// WarmUp, if positive, is the number of records after which the warm mark comes.
	WarmUp   int64             `json:"warmUp"`
	Records  int64             `json:"records"`
	Settings map[string]string `json:"settings"`
	// Profile, if set, is the start of the paths of a CPU and an allocation profile.
	Profile string `json:"profile"`
	// Attach, if set, is given the app before it runs.
	Attach func(*streams.App) error `json:"-"`
}

// Config resolves the job's settings.
func (job Job) Config() (*config.Config, error) {
	settings := config.Map{}
	for key, value := range job.Settings {
		settings[key] = value
	}
	return config.New(settings)
}

// Run carries out a job.
func Run(job Job) error {
	p := &progress{warmUp: job.WarmUp}
	topology, err := build(job, p)
	if err != nil {
		return err
	}
	return run(job, topology, p, streams.Option{})
}

// RunOwn is Run for the caller's own topology, which calls begin at each record.
func RunOwn(job Job, define func(begin func()) (*streams.Topology, error), option streams.Option) error {
	p := new(progress)
	topology, err := define(p.begin)
	if err != nil {
		return err
	}
	return run(job, topology, p, option)
}

func run(job Job, topology *streams.Topology, p *progress, option streams.Option) error {
	cfg, err := job.Config()
	if err != nil {
		return err
	}
	stopProfile, err := profile(job.Profile)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // However it ends, the harness is done with us.
		stop()
	}()

	restored := make(chan struct{}, 1)
	app, err := streams.New(topology, cfg, option,
		streams.Logger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))),
		streams.OnPhase(func(from, to streams.Phase) {
			switch {
			case job.Mode == Drain && to == streams.Stopping: // All is committed by now.
				Mark("done", job.Records)
			case job.Mode == Restore && to == streams.Restoring:
				p.begin()
			case job.Mode == Restore && from == streams.Restoring && to == streams.Running && len(restored) == 0:
				Mark("done", job.Records)
				restored <- struct{}{}
			}
		}))
	if err == nil && job.Attach != nil {
		err = job.Attach(app)
	}
	if err != nil {
		return err
	}
	if job.Mode == Drain {
		_, err = app.RunToEnd(ctx)
		if err = errors.Join(err, stopProfile()); err == nil {
			<-ctx.Done()
		}
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- app.Run(ctx) }()
	select {
	case err := <-ended:
		return errors.Join(err, stopProfile())
	case <-restored:
	}
	if err := stopProfile(); err != nil {
		return err
	}
	sum, err := digest(ctx, app)
	if err != nil {
		return err
	}
	Mark("digest", sum)
	return <-ended
}

// Mark has the harness read its clocks.
func Mark(name string, number int64) { fmt.Printf("@%s %d\n", name, number) }

// sampling is how many records one count stands for. Two threads that shared a counter for every
// record would spend a tenth of their time on it.
const sampling = 64

type progress struct {
	first   sync.Once
	warmUp  int64
	records atomic.Int64
}

func (p *progress) begin() { p.first.Do(func() { Mark("first", 0) }) }

// count is told each record's serial number.
func (p *progress) count(serial int64) {
	if p.begin(); serial%sampling == 0 {
		if n := p.records.Add(sampling); n >= p.warmUp && n-sampling < p.warmUp {
			Mark("warm", n)
		}
	}
}

func profile(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	cpu, err := os.Create(path + ".cpu.pprof")
	if err != nil {
		return nil, err
	}
	return func() error {
		pprof.StopCPUProfile()
		allocs, err := os.Create(path + ".allocs.pprof")
		if err != nil {
			return err
		}
		runtime.GC()
		return errors.Join(pprof.Lookup("allocs").WriteTo(allocs, 0), allocs.Close(), cpu.Close())
	}, pprof.StartCPUProfile(cpu)
}
