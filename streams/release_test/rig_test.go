// Package release_test checks that whatever one record makes due comes out in steps that can commit.
package release_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/streams"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// stepSize is the limit of each step.
const stepSize = 300

// result is a record that the task wrote.
type result struct {
	key, value, headers string
	null                bool
	time                int64
}

// commit is what one commit made visible.
type commit struct {
	results []result
	// writes counts the changelogs' records.
	writes int
	report task.Report
}

// rig runs a topology's first task under exactly-once, on one partition of the topic "in".
type rig struct {
	*task.Task
	t         *testing.T
	sub       *graph.Sub
	plan      *graph.Plan
	db        *state.DB
	env       task.Env
	interrupt atomic.Bool
	batch     int

	input      []record.Record
	offsets    map[record.TopicPartition]record.Commit
	changelogs map[string][]record.Record
	output     []result // uncommitted
	commits    []commit
	// topic is the last that was written to.
	topic string
}

func build(t *testing.T, define func(*streams.Builder)) *streams.Topology {
	b := streams.NewBuilder()
	define(b)
	topology, err := b.Build()
	require.NoError(t, err)
	return topology
}

func newRig(t *testing.T, define func(*streams.Builder), cacheBytes int64, batch int) *rig {
	g := bridge.Graph(build(t, define))
	plan, err := g.Plan("app", map[string]int32{"in": 1, "other": 1})
	require.NoError(t, err)
	r := &rig{
		t: t, sub: g.Subs[0], plan: plan, db: state.OpenMemory(), batch: batch,
		offsets: map[record.TopicPartition]record.Commit{}, changelogs: map[string][]record.Record{},
	}
	r.env = task.Env{
		ExactLag: true,
		Settings: task.Settings{ApplicationID: "app", CacheBytes: cacheBytes, MaxRecordBytes: 1 << 20},
		Context:  context.Background(), Logger: slog.New(slog.DiscardHandler), Interrupt: &r.interrupt,
		Stores: map[string]*state.Partition{}, Send: r.keep, Wake: func() {},
		Partitions: func(string) (int32, error) { return 1, nil },
	}
	r.env.Policies = [...]task.Policy{task.PolicyFail, task.PolicyFail, task.PolicyFail}
	for _, spec := range r.sub.Stores {
		r.env.Stores[spec.Name], err = r.db.Partition(state.ID{Store: spec.Name}, true)
		require.NoError(t, err)
	}
	t.Cleanup(func() {
		r.Close()
		require.NoError(t, r.db.Close())
	})
	r.start()
	return r
}

func (r *rig) keep(records []record.Outgoing) error {
	for _, o := range records {
		r.topic = o.Topic
		r.output = append(r.output, result{string(o.Key), string(o.Value), fmt.Sprint(o.Headers), o.Value == nil, o.Time})
	}
	return nil
}

// start makes the task as a new machine would, from the changelogs and the last commit.
func (r *rig) start() {
	for _, spec := range r.sub.Stores {
		part, replay := r.env.Stores[spec.Name], spec.NewReplay(r.plan.Report(0, 0, r.offsets))
		part.Rollback()
		require.NoError(r.t, part.Wipe())
		for _, l := range r.changelogs[spec.Name] {
			require.NoError(r.t, replay.Apply(part, &l))
		}
		require.NoError(r.t, r.db.Commit(part.Seal()))
		part.SetLogged(true)
	}
	var err error
	r.Task, err = r.plan.NewTask(r.sub, r.env, r.offsets, 0)
	require.NoError(r.t, err)
	r.SetReleaseBatch(r.batch)
	r.offer()
}

func (r *rig) crash() {
	r.Close()
	r.output = nil
	r.start()
}

func (r *rig) send(records ...record.Record) {
	for _, rec := range records {
		rec.Offset = int64(len(r.input))
		r.input = append(r.input, rec)
	}
	r.offer()
}

func (r *rig) offer() {
	for _, in := range r.Inputs() {
		if end := int64(len(r.input)); in.Topic == "in" {
			in.Offer(&chunk{r.input[in.Fetched():], end}, end, end)
		} else {
			in.Offer(nil, 0, 0)
		}
	}
}

func (r *rig) step() int {
	n, err := r.Step(0, stepSize)
	require.NoError(r.t, err)
	return n
}

func (r *rig) commit() {
	require.NoError(r.t, r.Flush())
	offsets := r.Seal()
	if offsets == nil {
		require.Empty(r.t, r.output)
		return
	}
	maps.Copy(r.offsets, offsets)
	c := commit{results: r.output, report: r.plan.Report(0, 0, r.offsets)}
	for name, part := range r.Stores {
		sealed := part.Seal()
		for l := range sealed.Log.All() {
			kept := record.Record{Key: bytes.Clone(l.Key), Value: bytes.Clone(l.Value), Time: l.Time}
			for _, h := range l.Headers {
				h.Value = bytes.Clone(h.Value)
				kept.Headers = append(kept.Headers, h)
			}
			r.changelogs[name] = append(r.changelogs[name], kept)
			c.writes++
		}
		require.NoError(r.t, r.db.Commit(sealed))
	}
	r.commits, r.output = append(r.commits, c), nil
}

// finish commits after each step until nothing is left. With crashes, every third step is lost instead.
// It returns the number of crashes that came in the middle of a release.
func (r *rig) finish(crashes bool) (struck int) {
	for steps := 1; ; steps++ {
		require.Less(r.t, steps, 1000, "it gets nowhere")
		if r.step(); crashes && steps%3 == 0 {
			if r.plan.Report(0, 0, r.offsets).Releasing() {
				struck++
			}
			r.crash()
		} else if r.commit(); r.CaughtUp() {
			return struck
		}
	}
}

func (r *rig) results() (all []result) {
	for _, c := range r.commits {
		all = append(all, c.results...)
	}
	return all
}

type chunk struct {
	records []record.Record
	end     int64
}

func (c *chunk) Next(to *record.Record) (bool, error) {
	if len(c.records) == 0 {
		return false, nil
	}
	*to, c.records = c.records[0], c.records[1:]
	return true, nil
}
func (c *chunk) End() int64 { return c.end }
func (c *chunk) Release()   {}
