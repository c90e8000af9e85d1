package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/observe"
	"github.com/freshet-go/freshet/interop/release"
)

const (
	heldName = "held"
	heldKeys = 3_000_000
	// memoryBound is the default memory.max.bytes, and the 64 MiB that the docs allow beyond it.
	memoryBound = 576 << 20
	// heldPatience is how long the app may take to read its input, which gives no output.
	heldPatience = 3 * patience
)

var held = example{name: heldName, inputs: []string{"held-in"}, outputs: []string{"held-out"}}

// runHeld has one record release millions of results from one task, and kills the app meanwhile.
func (h *harness) runHeld(ctx context.Context, name string) error {
	root, err := release.Root(ctx)
	if err != nil {
		return err
	}
	if err := release.Build(ctx, filepath.Join(root, "interop"), string(h.today), "./backlog/"+held.name); err != nil {
		return err
	}
	if err := h.sendHeld(ctx); err != nil {
		return err
	}
	out, err := newHeldOutput(h.brokers)
	if err != nil {
		return err
	}
	defer out.client.Close()
	a := h.newApp(held, heldName, exactlyOnce, config.SessionTimeoutMs+"=6000")
	defer a.close()

	first, err := a.runUntil(ctx, out, heldKeys/3)
	if err != nil {
		return err
	}
	a.instances["a"].kill()
	ends, err := h.ends(ctx, held.outputs...)
	if err != nil {
		return err
	}
	if h.logf("%s: kill -9 with %d results committed, and about %d written", name, out.distinct, ends.Sum()); ends.Sum() >= heldKeys {
		return errors.New("the kill came too late to prove anything")
	}
	second, err := a.runUntil(ctx, out, heldKeys)
	if err == nil {
		err = a.instances["a"].stop(ctx)
	}
	if err == nil {
		ends, err = h.ends(ctx, held.outputs...)
	}
	if err == nil {
		err = out.read(ctx, func() bool { return out.next >= ends.Sum() })
	}
	if err != nil {
		return err
	}
	v := verdict{Lost: heldKeys - out.distinct, Duplicated: out.duplicated, Wrong: out.wrong}
	h.logf("%s: results=%d transactions=%d peak=%d and %d MiB %s", name, out.distinct, out.transactions, first>>20, second>>20, summary(v))
	h.total.Lost, h.total.Duplicated, h.total.Wrong = h.total.Lost+v.Lost, h.total.Duplicated+v.Duplicated, h.total.Wrong+v.Wrong
	if peak := max(first, second); peak > memoryBound {
		return fmt.Errorf("the app's memory reached %d MiB, over its bound of %d", peak>>20, memoryBound>>20)
	}
	return nil
}

// sendHeld writes each key once, within one hour, and then a record of the next.
func (h *harness) sendHeld(ctx context.Context) error {
	created, err := h.observer.Admin.CreateTopics(ctx, 1, 1, nil, held.topics()...)
	if err = errors.Join(err, created.Error()); err != nil {
		return err
	}
	hour := time.Now().Add(-2 * time.Hour).Truncate(time.Hour)
	var batch []*kgo.Record
	for i := 0; i <= heldKeys; i++ {
		at := hour.Add(time.Duration(i) * time.Millisecond)
		if i == heldKeys {
			at = hour.Add(time.Hour)
		}
		batch = append(batch, &kgo.Record{Topic: held.inputs[0], Key: fmt.Append(nil, "key-", i), Value: []byte("v"), Timestamp: at})
		if len(batch) == 50_000 || i == heldKeys {
			if err := h.send(ctx, batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	return nil
}

// runUntil starts the app, and returns its peak memory once that many keys have been committed.
func (a *app) runUntil(ctx context.Context, out *heldOutput, keys int) (peak int64, err error) {
	if err := a.start(a.h.today, "a"); err != nil {
		return 0, err
	}
	if err := out.read(ctx, func() bool { return out.distinct >= keys }); err != nil {
		return 0, err
	}
	return a.instances["a"].peakMemory()
}

// peakMemory returns the most resident bytes that the running process has had.
func (in *instance) peakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", in.cmd.Process.Pid))
	if err != nil {
		return 0, fmt.Errorf("the run %s needs Linux, to read peak memory: %w", heldName, err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	_, err = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10, err
}

// heldOutput tallies the committed results as they come.
type heldOutput struct {
	client                                    *kgo.Client
	seen                                      []bool
	distinct, duplicated, wrong, transactions int
	next                                      int64
}

func newHeldOutput(brokers string) (*heldOutput, error) {
	client, err := observe.NewClient(brokers, kgo.ConsumeTopics(held.outputs...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	return &heldOutput{client: client, seen: make([]bool, heldKeys)}, err
}

func (o *heldOutput) read(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, heldPatience)
	defer cancel()
	for !done() {
		fetches := o.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("waiting for results, with %d of %d committed: %w", o.distinct, heldKeys, err)
		}
		for r := range fetches.RecordsAll() {
			o.count(r)
		}
	}
	return nil
}

func (o *heldOutput) count(r *kgo.Record) {
	o.next = r.Offset + 1
	i, err := strconv.Atoi(strings.TrimPrefix(string(r.Key), "key-"))
	switch {
	case r.Attrs.IsControl():
		o.transactions++
	case err != nil || i < 0 || i >= heldKeys || len(r.Value) != 8 || binary.BigEndian.Uint64(r.Value) != 1:
		o.wrong++
	case o.seen[i]:
		o.duplicated++
	default:
		o.seen[i] = true
		o.distinct++
	}
}
