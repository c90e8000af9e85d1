package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/bench/internal/floor"
	"github.com/freshet-go/freshet/config"
)

const (
	batchBytes = 256 << 10
	// longestRun bounds a process's life.
	longestRun = time.Hour
)

// reading is a process's clocks at one moment.
type reading struct {
	mark   string
	number int64
	at     time.Time
	cpu    float64 // seconds
	jit    float64 // the part of cpu that a JVM spent compiling
	peakMB float64
	err    error
}

// process is a running app.
type process struct {
	cmd     *exec.Cmd
	job     app.Job
	started time.Time
	stdin   io.Closer
	marks   chan reading // closed when its output ends
	// release kills it if need be, and deletes its state and topics.
	release func()
}

// start runs a job, with a new state folder and output topic, and unless it has one a new application.id.
func (h *harness) start(ctx context.Context, s side, job app.Job, partitions int32) (*process, error) {
	dir, err := os.MkdirTemp("", "freshet-bench-")
	if err != nil {
		return nil, err
	}
	settings := map[string]string{
		config.ApplicationID: "bench-" + rand.Text()[:8], config.BootstrapServers: h.broker, config.StateDir: filepath.Join(dir, "state"),
	}
	maps.Copy(settings, job.Settings)
	maps.Copy(settings, h.settings)
	if s != freshet {
		if settings, err = peerSettings(settings); err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
	}
	id := settings[config.ApplicationID]
	job.Settings, job.Output = settings, id+"-out-"+rand.Text()[:4]

	ctx, kill := context.WithTimeout(ctx, longestRun)
	p := &process{job: job, marks: make(chan reading, 16)}
	p.release = func() {
		if kill(); p.cmd != nil {
			_ = p.cmd.Wait() // Whoever needed the outcome has called stop.
		}
		_ = os.RemoveAll(dir) // At worst a temporary folder remains.
		h.forget(ctx, id)
	}
	if err = h.create(ctx, job.Output, partitions, "delete"); err == nil && s == floorSide {
		err = h.create(ctx, job.Output+floor.WordsSuffix, partitions, "delete")
	}
	if err == nil {
		err = p.launch(ctx, s, filepath.Join(h.releaseDir, "bench"))
	}
	if err != nil {
		p.release()
		return nil, err
	}
	return p, nil
}

func (p *process) launch(ctx context.Context, s side, releasedBinary string) error {
	var err error
	if p.cmd, err = s.command(ctx, p.job, releasedBinary); err != nil {
		return err
	}
	p.cmd.Stderr = os.Stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	p.started = time.Now()
	if err := p.cmd.Start(); err != nil {
		return err
	}
	go func() {
		defer close(p.marks)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if !strings.HasPrefix(lines.Text(), "@") {
				say("  %s: %s", s, lines.Text())
				continue
			}
			r := p.read()
			_, err := fmt.Sscanf(lines.Text(), "@%s %d", &r.mark, &r.number)
			r.err = errors.Join(r.err, err)
			p.marks <- r
		}
	}()
	return nil
}

// read asks the kernel, so that memory off Java's heap counts, and every thread.
func (p *process) read() reading {
	r := reading{at: time.Now()}
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		r.err = fmt.Errorf("the benchmark needs Linux's /proc: %w", err)
		return r
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	threads, threadsErr := procfs.AllThreads(proc.PID)
	r.cpu, r.peakMB, r.err = stat.CPUTime(), float64(status.VmHWM)/(1<<20), errors.Join(statErr, statusErr, threadsErr)
	for _, thread := range threads {
		// A thread may have ended since, but not a compiler's: see jvmFlags.
		if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, " CompilerThre") {
			r.jit += stat.CPUTime()
		}
	}
	return r
}

// await returns the reading at the next mark of that name.
func (p *process) await(mark string) (reading, error) {
	for r := range p.marks {
		if r.mark == mark || r.err != nil {
			return r, r.err
		}
	}
	return reading{}, errors.Join(fmt.Errorf("the app ended before its %q mark", mark), p.cmd.Wait())
}

// stop lets the app commit and exit.
func (p *process) stop() error {
	err := p.stdin.Close()
	for r := range p.marks {
		err = errors.Join(err, r.err)
	}
	return errors.Join(p.cmd.Wait(), err)
}
