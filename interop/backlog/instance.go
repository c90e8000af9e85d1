package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/observe"
)

// instance is one process of an app. In a run, those of one name share a state directory and a log.
type instance struct {
	cmd *exec.Cmd
	log string
	// doomed is set before the harness ends the process.
	doomed atomic.Bool
	exited chan struct{}
}

func (a *app) stateDir(name string) string {
	return filepath.Join(a.h.dir, fmt.Sprintf("%d-%s-%s", a.h.runs, a.id, name))
}

// start runs an instance. If it ends by itself, all runs fail.
func (a *app) start(b build, name string) error {
	base := a.stateDir(name)
	args := []string{"--brokers", a.h.brokers, "--set", config.ApplicationID + "=" + a.id, "--set", config.StateDir + "=" + base}
	for _, setting := range a.settings {
		args = append(args, "--set", setting)
	}
	in := &instance{cmd: exec.Command(filepath.Join(string(b), a.name), append(args, a.flags...)...), log: base + ".log", exited: make(chan struct{})}
	log, err := os.OpenFile(in.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	fmt.Fprintln(log, "HARNESS", in.cmd)
	in.cmd.Stdout, in.cmd.Stderr = log, log
	if err := in.cmd.Start(); err != nil {
		return err
	}
	a.instances[name] = in
	go func() {
		defer close(in.exited)
		if err := in.cmd.Wait(); !in.doomed.Load() && (err != nil || !a.bounded) {
			a.h.fail(fmt.Errorf("an instance ended by itself (%s); see %s", fmt.Sprint(err), in.log))
		}
	}()
	return nil
}

// slow lets the process run a fifth of the time, until it ends or restore is called.
func (in *instance) slow(ctx context.Context) (restore func()) {
	ctx, cancel := context.WithCancel(ctx)
	var pausing sync.WaitGroup
	pausing.Go(func() {
		for observe.Sleep(ctx, 20*time.Millisecond) == nil && observe.Freeze(in.cmd.Process) == nil {
			time.Sleep(80 * time.Millisecond)
			_ = observe.Thaw(in.cmd.Process) // It may have been killed.
		}
	})
	return func() { cancel(); pausing.Wait() }
}

// kill is kill -9.
func (in *instance) kill() {
	in.doomed.Store(true)
	_ = in.cmd.Process.Kill() // It may have ended already.
	<-in.exited
}

// stop ends the process cleanly.
func (in *instance) stop(ctx context.Context) error {
	in.doomed.Store(true)
	if err := in.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return in.wait(ctx)
}

// wait requires the process to end with success.
func (in *instance) wait(ctx context.Context) error {
	select {
	case <-in.exited:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(patience):
		return fmt.Errorf("hang: an instance did not stop within %s; see %s", patience, in.log)
	}
	if !in.cmd.ProcessState.Success() {
		return fmt.Errorf("an instance ended with %s; see %s", in.cmd.ProcessState, in.log)
	}
	return nil
}

func (in *instance) hasLogged(text string) (bool, error) {
	log, err := os.ReadFile(in.log)
	return strings.Contains(string(log), text), err
}
