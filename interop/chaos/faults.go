package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/interop/chaos/app"
	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// deck is one round.
var deck = slices.Concat(
	slices.Repeat([]kind{{"kill", oneInstance, (*fault).kill}}, 2),
	slices.Repeat([]kind{{"bad-upgrade", oneInstance, (*fault).badUpgrade}}, 2),
	slices.Repeat([]kind{{"zombie", oneInstance, (*fault).zombie}}, 2),
	slices.Repeat([]kind{{"lag", oneInstance, (*fault).lag}}, 2),
	slices.Repeat([]kind{{"scale", spareInstance, (*fault).scale}}, 4),
	slices.Repeat([]kind{{"drop-reply", oneInstance, (*fault).dropReply}}, 3),
	slices.Repeat([]kind{{"delay-reply", oneInstance, (*fault).delayReply}}, 2),
	slices.Repeat([]kind{{"grow", oneTopic, (*fault).grow}}, 2),
	[]kind{
		{"delete-state", oneInstance, (*fault).deleteState},
		{"damage-state", oneInstance, (*fault).damageState},
		{"cut-link", oneInstance, (*fault).cutLink},
		{"rolling-deploy", everyInstance, (*fault).deploy},
		{"crash-database", theDatabase, (*fault).crashDatabase},
		{"kill-broker", oneBroker, (*fault).killBroker},
	})

func (f *fault) instance() *instance {
	in := f.h.instances[f.target]
	f.detail = in.name
	return in
}

// strike calls hit at a step of the instance's next commit, or without one if none comes soon.
func (f *fault) strike(ctx context.Context, in *instance, hit func()) {
	at := f.moment()
	if in.at(ctx, at, aimTimeout, proxy.Action{}, hit) {
		f.detail += " " + at.String()
		return
	}
	f.detail += " between commits"
	hit()
}

// crash kills the instance, does something to its disk, and starts it again.
func (f *fault) crash(ctx context.Context, meanwhile func(dir string) error) error {
	in := f.instance()
	// One in four stays down until its tasks have moved.
	down := f.upTo(500 * time.Millisecond)
	if f.rng.IntN(4) == 0 {
		down += sessionTimeout
	}
	f.strike(ctx, in, in.kill)
	if err := errors.Join(meanwhile(in.stateDir()), observe.Sleep(ctx, down)); err != nil {
		return err
	}
	return in.start()
}

func (f *fault) kill(ctx context.Context) error {
	return f.crash(ctx, func(string) error { return nil })
}

func (f *fault) deleteState(ctx context.Context) error { return f.crash(ctx, os.RemoveAll) }

// damageState overwrites part of one of the database's files, truncates it, or deletes it.
func (f *fault) damageState(ctx context.Context) error {
	pick, how, where := f.rng.Float64(), f.rng.IntN(3), f.rng.Float64()
	return f.crash(ctx, func(dir string) error {
		entries, err := os.ReadDir(filepath.Join(dir, check.MainApp, "pebble"))
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
			info, err := e.Info()
			return err != nil || e.IsDir() || info.Size() == 0
		})
		if f.missed = len(entries) == 0; f.missed && errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if f.missed {
			return err
		}
		name := entries[int(pick*float64(len(entries)))].Name()
		path := filepath.Join(dir, check.MainApp, "pebble", name)
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		at := int(where * float64(len(data)))
		f.detail += fmt.Sprintf(", %s %s", []string{"overwrote", "truncated", "deleted"}[how], name)
		switch how {
		case 0:
			for i := at; i < min(at+64, len(data)); i++ {
				data[i] ^= 0x5a
			}
			return os.WriteFile(path, data, 0o600)
		case 1:
			return os.Truncate(path, int64(at))
		default:
			return os.Remove(path)
		}
	})
}

// zombie pauses the instance until the group has evicted it, and lets it go on where it was.
func (f *fault) zombie(ctx context.Context) (err error) {
	in := f.instance()
	p := in.current.Load().cmd.Process
	f.strike(ctx, in, func() { err = observe.Freeze(p) })
	if err != nil {
		return err
	}
	in.note("paused")
	defer in.note("resumed")
	return errors.Join(observe.Sleep(ctx, sessionTimeout+500*time.Millisecond+f.upTo(3*time.Second)), observe.Thaw(p))
}

// lag has the instance keep its tasks but process nothing. Unlike a crash, that leaves no open
// transaction to tell the tasks downstream that more is to come.
func (f *fault) lag(ctx context.Context) error {
	in := f.instance()
	commands := in.current.Load().commands
	in.note("lagging")
	fmt.Fprintln(commands, app.Pause)
	defer fmt.Fprintln(commands, app.Resume)
	return observe.Sleep(ctx, 3*time.Second+f.upTo(2*time.Second))
}

// scale adds the spare instance, or takes it away, and leaves the group some time to act on it.
func (f *fault) scale(ctx context.Context) error {
	in, stay := f.instance(), 2*time.Second+f.upTo(4*time.Second)
	if in.phase() == "" {
		f.detail = "out"
		return errors.Join(in.start(), observe.Sleep(ctx, stay))
	}
	f.detail = "in"
	return errors.Join(in.stop(ctx), observe.Sleep(ctx, stay))
}

// deploy restarts each instance in turn, with one more stateless step.
func (f *fault) deploy(ctx context.Context) error {
	f.detail = fmt.Sprint("of release ", f.h.release.Add(1))
	for _, in := range f.h.instances[:regulars] {
		release := in.take()
		err := in.stop(ctx)
		if err == nil {
			err = in.start()
		}
		if release(); err != nil {
			return err
		}
	}
	return nil
}

// killBroker leaves the restart to go on beside later rounds. Two brokers are never out at once.
func (f *fault) killBroker(ctx context.Context) error {
	h, id, down := f.h, f.target+1, f.upTo(6*time.Second)
	if f.detail = fmt.Sprint(id); h.brokerOut.Swap(true) {
		f.missed = true
		return nil
	}
	h.cluster.Kill(id)
	h.background.Go(func() {
		if observe.Sleep(ctx, down) != nil {
			return
		}
		if err := h.cluster.Restart(ctx, id); err != nil {
			h.fail(err)
			return
		}
		h.logf("broker %d is in sync again", id)
		h.brokerOut.Store(false)
	})
	return nil
}

// grow adds one to three partitions to an input, and has the feed use them at once.
func (f *fault) grow(ctx context.Context) error {
	var topics []string
	for _, w := range f.h.workloads {
		if w.Grows {
			topics = append(topics, w.Inputs...)
		}
	}
	if f.missed = topics == nil; f.missed {
		return nil
	}
	topic, more := topics[f.rng.IntN(len(topics))], 1+f.rng.IntN(3)
	f.detail = fmt.Sprint(topic, " by ", more)
	// No partition can get its replicas while a broker is out.
	return observe.Await(ctx, "the new partitions", patience, func(ctx context.Context) error {
		grown, err := f.h.observer.Admin.CreatePartitions(ctx, more, topic)
		f.h.producer.ForceMetadataRefresh()
		return errors.Join(err, grown.Error())
	})
}

// tamper applies an action to the reply to one step of a commit.
func (f *fault) tamper(ctx context.Context, action proxy.Action) {
	in, at := f.instance(), f.moment()
	at.answered = true
	f.missed = !in.at(ctx, at, 2*aimTimeout, action, func() { in.note(f.name + " " + at.String()) })
	f.detail += " " + at.String()
}

// dropReply leaves the instance unsure whether a step took effect.
func (f *fault) dropReply(ctx context.Context) error {
	f.tamper(ctx, proxy.Action{Reply: proxy.Drop})
	return nil
}

// delayReply holds a reply back, at times until the transaction has timed out.
func (f *fault) delayReply(ctx context.Context) error {
	delay := f.upTo(transactionTimeout + 3*time.Second)
	f.tamper(ctx, proxy.Action{DelayReply: delay})
	f.detail += fmt.Sprintf(" by %.1fs", delay.Seconds())
	return observe.Sleep(ctx, delay/2)
}

// cutLink parts the instance from every broker, at times until it is evicted.
func (f *fault) cutLink(ctx context.Context) error {
	in := f.instance()
	f.strike(ctx, in, in.proxy.Down)
	in.note("link down")
	defer in.proxy.Up()
	return observe.Sleep(ctx, f.upTo(sessionTimeout*3/2))
}
