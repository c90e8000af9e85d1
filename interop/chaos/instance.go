package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/interop/chaos/app"
)

// instance is a machine: a disk, a link to the cluster, and at most one process. Faults
// take turns to start and end that.
type instance struct {
	h     *harness
	name  string
	proxy *proxy.Proxy
	log   *os.File
	// direct bypasses the proxy.
	direct  bool
	turn    chan struct{}
	current atomic.Pointer[process]
}

type process struct {
	cmd      *exec.Cmd
	commands io.Writer
	phase    atomic.Value
	restored atomic.Int64
	dumps    chan map[string]app.Rows
	// doomed is set before the harness ends the process.
	doomed atomic.Bool
	exited chan struct{}
}

func newInstance(h *harness, name string) (in *instance, err error) {
	in = &instance{h: h, name: name, turn: make(chan struct{}, 1)}
	if in.log, err = h.openLog(name); err != nil {
		return nil, err
	}
	in.proxy, err = proxy.New(h.cluster.Addr())
	return in, err
}

func (in *instance) take() (release func()) {
	in.turn <- struct{}{}
	return func() { <-in.turn }
}

func (in *instance) stateDir() string { return filepath.Join(in.h.dir, "state-"+in.name) }

// note puts what the harness does among the app's own log lines.
func (in *instance) note(text string) {
	fmt.Fprintf(in.log, "time=%s HARNESS %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), text)
}

func (in *instance) spec() app.Spec {
	h := in.h
	spec := app.Spec{
		Name: in.name, Apps: map[string][]string{}, Running: h.started, Settings: maps.Clone(h.settings),
		Release: int(h.release.Load()), Broken: h.broken,
	}
	for _, w := range h.workloads {
		spec.Apps[w.App()] = append(spec.Apps[w.App()], w.Name)
	}
	if h.database != nil {
		spec.Postgres = h.database.DSN()
	}
	maps.Copy(spec.Settings, h.overrides)
	spec.Settings[config.StateDir], spec.Settings[config.BootstrapServers] = in.stateDir(), in.proxy.Addr()
	if in.direct {
		spec.Settings[config.BootstrapServers] = h.cluster.Addr()
	}
	return spec
}

func (in *instance) start() error {
	p, err := in.launch(in.spec(), func(problem string) { in.h.fail(fmt.Errorf("instance %s: %s", in.name, problem)) })
	in.current.Store(p)
	return err
}

// launch starts a process, and calls fail with each of its problems.
func (in *instance) launch(spec app.Spec, fail func(problem string)) (*process, error) {
	text, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(self), dumps: make(chan map[string]app.Rows, 1), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), specVariable+"="+string(text)), in.log
	p.phase.Store("starting")
	if p.commands, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	events, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	in.note("start")
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go in.watch(p, json.NewDecoder(events), fail)
	return p, nil
}

func (in *instance) watch(p *process, events *json.Decoder, fail func(string)) {
	defer close(p.exited)
	for {
		var e app.Event
		if events.Decode(&e) != nil {
			break
		}
		switch p.restored.Add(e.Restored); {
		case e.Problem != "":
			fail(e.Problem)
		case e.Phase != "":
			p.phase.Store(e.Phase)
			in.h.phaseChanges.Add(1)
		case e.Stores != nil:
			p.dumps <- e.Stores
		}
	}
	if err := p.cmd.Wait(); !p.doomed.Load() {
		fail(fmt.Sprintf("it ended by itself (%v); see %s", err, in.log.Name()))
	}
}

// phase is empty while there is no process.
func (in *instance) phase() string {
	if p := in.current.Load(); p != nil {
		return p.phase.Load().(string)
	}
	return ""
}

func (p *process) kill() {
	p.doomed.Store(true)
	_ = p.cmd.Process.Kill() // If it has ended, watch has said so.
	<-p.exited
}

func (in *instance) kill() {
	if p := in.current.Swap(nil); p != nil {
		p.kill()
		in.note("killed")
	}
}

// stop ends the process cleanly. The process itself looks for leaked goroutines.
func (in *instance) stop(ctx context.Context) error {
	p := in.current.Load()
	if p == nil {
		return nil
	}
	in.note("stop")
	p.doomed.Store(true)
	fmt.Fprintln(p.commands, app.Stop)
	select {
	case <-p.exited:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience / 2):
		return fmt.Errorf("hang: instance %s did not stop within %s", in.name, patience/2)
	}
	in.current.Store(nil)
	if code := p.cmd.ProcessState.ExitCode(); code == app.ExitUncommitted {
		in.h.uncommitted.Add(1)
	} else if code != 0 {
		return fmt.Errorf("instance %s ended its stop with %s; see %s", in.name, p.cmd.ProcessState, in.log.Name())
	}
	return nil
}

// dump returns the local stores of the active tasks.
func (in *instance) dump(ctx context.Context) (map[string]app.Rows, error) {
	p := in.current.Load()
	if p == nil {
		return nil, nil
	}
	fmt.Fprintln(p.commands, app.Dump)
	select {
	case stores := <-p.dumps:
		return stores, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(patience):
		return nil, fmt.Errorf("instance %s did not list its stores", in.name)
	}
}

func (in *instance) close() {
	if p := in.current.Load(); p != nil {
		p.doomed.Store(true)
		if p.cmd.Process.Signal(syscall.SIGQUIT) == nil {
			select {
			case <-p.exited:
			case <-time.After(5 * time.Second):
			}
		}
	}
	in.kill()
	in.proxy.Close()
	_ = in.log.Close() // Nothing is buffered.
}
