package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/observe"
)

// patience bounds each run of an app, and each wait for the broker.
const patience = 15 * time.Minute

// harness runs one row. The names of its topics and apps start with prefix.
type harness struct {
	row
	broker, profiles, prefix string
	observer                 *observe.Observer
}

func (h *harness) create(ctx context.Context, topic string, partitions int32) error {
	if _, err := h.observer.Admin.CreateTopic(ctx, partitions, 1, nil, topic); err != nil {
		return fmt.Errorf("creating %s: %w", topic, err)
	}
	return observe.Await(ctx, "the leaders of "+topic, patience, func(ctx context.Context) error {
		_, err := h.observer.Ends(ctx, topic)
		return err
	})
}

// load fills the row's inputs.
func (h *harness) load(ctx context.Context) error {
	for i, in := range h.inputs {
		topic := inputName(h.prefix, i)
		if err := h.create(ctx, topic, in.partitions); err != nil {
			return err
		}
		if err := in.write(ctx, h.broker, topic); err != nil {
			return fmt.Errorf("writing %s: %w", topic, err)
		}
	}
	return nil
}

func (h *harness) unload(ctx context.Context) error {
	topics, err := h.observer.Admin.ListTopics(ctx)
	if err == nil {
		own := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, h.prefix+"-") })
		_, err = h.observer.Admin.DeleteTopics(ctx, own...)
	}
	return err
}

// measure runs the row's app to the end of its input, checks what it did, and returns its peak in MiB.
func (h *harness) measure(ctx context.Context, budget int64) (peak int64, err error) {
	j := job{Row: h.name, Broker: h.broker, Prefix: h.prefix, Budget: budget}
	if h.profiles != "" {
		j.Profile = filepath.Join(h.profiles, fmt.Sprintf("%s-%d.pprof", h.name, budget))
	}
	if err := h.create(ctx, j.output(), 1); err != nil {
		return 0, err
	}
	r, err := j.start(ctx)
	peak = r.Peak
	switch {
	case err != nil:
		return peak, err
	case h.refusal != "" && strings.Contains(r.Err, h.refusal):
		return peak, h.check(ctx, j.output())
	case h.refusal != "":
		return peak, fmt.Errorf("the app should have stopped with %q, but ended with %q", h.refusal, r.Err)
	case r.Err != "":
		return peak, errors.New(r.Err)
	}
	if h.restored > 0 {
		j.Restore = true
		if r, err = j.start(ctx); err == nil && (r.Err != "" || r.Restored != h.restored) {
			err = fmt.Errorf("restored %d records of %d, and ended with %q", r.Restored, h.restored, r.Err)
		}
		peak = max(peak, r.Peak)
	}
	return peak, errors.Join(err, h.check(ctx, j.output()))
}

// start runs the job in a new process, on an empty disk.
func (j job) start(ctx context.Context) (r report, err error) {
	if j.Dir, err = os.MkdirTemp("", "freshet-bounds-"); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(j.Dir)) }()
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	arg, err := json.Marshal(j)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, self, "-job", string(arg))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return r, errors.Join(err, ctx.Err())
	}
	err = json.Unmarshal(out, &r)
	return r, err
}

// check reads the committed output, which must have each of the row's results once.
func (h *harness) check(ctx context.Context, topic string) error {
	ends, err := h.observer.Ends(ctx, topic)
	if err != nil {
		return err
	}
	client, err := observe.NewClient(h.broker, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	seen, missing := make([]bool, h.results), h.results
	for next := int64(0); next < ends.Sum(); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			if next = r.Offset + 1; r.Attrs.IsControl() {
				continue
			}
			key, value := binary.BigEndian.Uint64(r.Key), int64(binary.BigEndian.Uint64(r.Value))
			if key >= uint64(len(seen)) || seen[key] || value != h.value {
				return fmt.Errorf("the result %d=%d, at offset %d, is wrong or repeated", key, value, r.Offset)
			}
			seen[key] = true
			missing--
		}
	}
	if missing > 0 {
		return fmt.Errorf("%d of %d results are missing", missing, h.results)
	}
	return nil
}
