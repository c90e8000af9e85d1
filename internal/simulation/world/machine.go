package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/engine"
	"github.com/freshet-go/freshet/internal/simulation/broker"
	"github.com/freshet-go/freshet/internal/simulation/check"
	"github.com/freshet-go/freshet/streams"
)

// machine runs one instance at a time, and starts it again whenever it ends, as an operator would.
type machine struct {
	name    string
	process atomic.Pointer[process]
	retired atomic.Bool
	// tryMisfit, if set, has the next process run that release, and is called if it is refused.
	tryMisfit atomic.Pointer[func()]
}

// process is one run of an instance.
type process struct {
	w       *world
	machine *machine
	name    string
	disk    *disk
	release release
	refused func() // nil unless it is a misfit
	stop    context.CancelFunc
	member  atomic.Value // its latest member id, a string

	// The first to set ending closes exited. Nothing that a process does after that has any effect.
	ending   atomic.Bool
	exited   chan struct{}
	survivor *disk        // what it leaves to the next one, once it has exited
	downtime atomic.Int64 // how long the next one waits
}

func (w *world) addMachine() *machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &machine{name: fmt.Sprint("m", len(w.fleet))}
	w.fleet = append(w.fleet, m)
	go w.operate(m, len(w.fleet) == 1)
	return m
}

func (w *world) allMachines() []*machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.fleet)
}

// processes returns those that are running.
func (w *world) processes() (running []*process) {
	for _, m := range w.allMachines() {
		if p := m.process.Load(); p != nil && !p.ending.Load() {
			running = append(running, p)
		}
	}
	return running
}

// operate keeps a machine's instance running. One that is down when the faults end stays down, so
// that the others must take over, unless it is essential.
func (w *world) operate(m *machine, essential bool) {
	for n, d := 1, newDisk(); ; n++ {
		p := w.start(m, n, d)
		for ; p == nil; p = w.start(m, n, d) {
			if time.Sleep(100*ms + rand.N(time.Second)); m.retired.Load() {
				return
			}
		}
		<-p.exited
		d = p.survivor
		if w.isCalm() {
			time.Sleep(time.Second)
			continue
		}
		select {
		case <-time.After(time.Duration(p.downtime.Load())):
		case <-w.calm:
			if !essential {
				return
			}
		}
	}
}

// start runs a machine's nth process. It returns nil if none may start now.
func (w *world) start(m *machine, n int, d *disk) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.halted || m.retired.Load() {
		return nil
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &process{w: w, machine: m, name: fmt.Sprint(m.name, ".", n), disk: d, release: w.deployed, stop: stop, exited: make(chan struct{})}
	if refused := m.tryMisfit.Swap(nil); refused != nil {
		p.release, p.refused = misfit, *refused
		w.ledger.Add(check.OtherTypes, p.name)
	}
	p.member.Store("")
	p.downtime.Store(int64(time.Second))
	m.process.Store(p)
	go p.run(ctx)
	return p
}

func (p *process) run(ctx context.Context) {
	w := p.w
	w.note("%s starts, with release %d", p.name, p.release)
	b := streams.NewBuilder()
	w.app.build(b, w.scenario, p.release, p.call)
	topology, err := b.Build()
	must(err)
	own := config.Map{
		config.ApplicationID: applicationID, config.BootstrapServers: broker.Addresses,
		config.StateDir: filepath.Join(os.TempDir(), "freshet-"+uuid.NewString()), // It is never made.
	}
	if w.staticMembers {
		own["group.instance.id"] = p.machine.name
	}
	cfg, err := config.New(w.settings, own)
	must(err)
	e, err := engine.New(engine.Options{
		Graph: bridge.Graph(topology), Config: cfg, StopTimeout: stopTimeout, OpenState: p.disk.open,
		Env: conn.Env{Dial: p.dial, Logger: slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{ReplaceAttr: withoutTime}))},
	})
	must(err)
	_, err = e.Run(ctx, false)
	if !p.end(func() *disk { return p.disk.after(100, rand.New(rand.NewPCG(0, 0))) }) {
		return
	}
	if err == nil {
		w.note("%s has stopped", p.name)
		return
	}
	w.judgeStop(p, err)
}

// end cuts the process off from the world, and reports whether it was running. Its goroutines
// cannot be killed, so they are told to stop.
func (p *process) end(survivor func() *disk) bool {
	if p.ending.Swap(true) {
		return false
	}
	p.survivor = survivor()
	close(p.exited)
	p.stop()
	return true
}

// Write takes a line of the instance's log.
func (p *process) Write(line []byte) (int, error) {
	if !p.ending.Load() {
		p.w.note("%s logs %s", p.name, strings.TrimSpace(string(line)))
		if strings.Contains(string(line), "the migration has finished") {
			p.w.migrated.Store(true)
		} else if strings.Contains(string(line), "SASL") {
			p.w.count(func(r *check.Result) {
				r.Note(&r.Wrong, "%s blames SASL, which the cluster does not have: %s", p.name, line)
			})
		}
	}
	return len(line), nil
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey || a.Key == "client" {
		return slog.Attr{}
	}
	return a
}

// callbackTrap acts in the next callback that any instance makes.
type callbackTrap struct{ act func(*process) error }

var errGone = errors.New("the process is gone")

// call begins each of the app's callbacks.
func (p *process) call() error {
	if p.ending.Load() {
		return errGone
	}
	p.w.pass(context.Background(), p, everyNode, calling)
	if t := take(p.w, &p.w.callbacks, func(*callbackTrap) bool { return true }); t != nil {
		return t.act(p)
	}
	return nil
}
