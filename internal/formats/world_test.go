package formats_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
)

const applicationID = "pin"

// world is a broker and a state directory for the pinned app.
type world struct {
	*kafkatest.Cluster
	t     *testing.T
	cases []pinCase
	// topics are all but the outputs, in order. Each has one partition.
	topics []string
	// dir is the app's directory under state.dir.
	dir string
	// replayed counts the changelog records that runs have applied.
	replayed atomic.Int64
}

func newWorld(t *testing.T, cases []pinCase) *world {
	w := &world{t: t, cases: cases, dir: filepath.Join(t.TempDir(), applicationID)}
	d, err := upgrade.Parse(topology(t, cases).Describe())
	require.NoError(t, err)
	for source := range d.Sources {
		w.topics = append(w.topics, strings.Replace(source, upgrade.InternalPrefix, applicationID+"-", 1))
	}
	for _, s := range d.Stores {
		if s.Global != "" {
			w.topics = append(w.topics, s.Global)
		} else if s.Changelog == "" {
			w.topics = append(w.topics, applicationID+"-"+s.Name+"-changelog")
		}
	}
	slices.Sort(w.topics)
	all := slices.Clone(w.topics)
	for _, c := range w.cases {
		all = append(all, c.name+"-out")
	}
	w.Cluster = kafkatest.Embedded(t, kfake.DataDir(brokerData(t, all)))
	// Repartitioned records are part of the pin, so they are not purged.
	w.Fake.ControlKey(int16(kmsg.DeleteRecords), func(r kmsg.Request) (kmsg.Response, error, bool) {
		w.Fake.KeepControl()
		return r.ResponseKind(), nil, true
	})
	return w
}

// brokerData makes a data directory for kfake in which each topic's ID follows from its name.
// Checkpoints hold these IDs, and no request can choose one.
func brokerData(t *testing.T, names []string) string {
	var topics []map[string]any
	for _, name := range names {
		id := sha256.Sum256([]byte(name))
		topics = append(topics, map[string]any{"name": name, "id": id[:16], "partitions": 1, "replicas": 1})
	}
	dir := t.TempDir()
	for name, content := range map[string]map[string]any{
		"meta.json":   {"version": 1, "cluster_id": "pin"},
		"topics.json": {"version": 1, "topics": topics},
	} {
		data, err := json.Marshal(content)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

var inputForm = regexp.MustCompile(`^([lr]):(\w+)=(\w+)@(\d+)$`)

// send produces some inputs of each case, and reports whether there were any.
func (w *world) send(inputs func(pinCase) string) bool {
	var records []*kgo.Record
	for _, c := range w.cases {
		for input := range strings.FieldsSeq(inputs(c)) {
			m := inputForm.FindStringSubmatch(input)
			require.NotNil(w.t, m, input)
			at, _ := strconv.ParseInt(m[4], 10, 64)
			r := &kgo.Record{Topic: c.name + "-" + m[1], Key: []byte(m[2]), Timestamp: time.UnixMilli(at)}
			if r.Headers = []kgo.RecordHeader{{Key: "h", Value: []byte(m[2])}}; m[3] != "null" {
				r.Value = []byte(m[3])
			}
			records = append(records, r)
		}
	}
	w.Produce(w.t, records...)
	return len(records) > 0
}

// run processes all input. It has no cache, so that every update shows, and no transactions, so that
// a topic's offsets have no gaps and can be loaded again. Its isolation level is that of the pins,
// since another would load the global store afresh.
func (w *world) run() error {
	cfg, err := config.New(config.Map{
		"application.id": applicationID, "bootstrap.servers": w.Addr(), "state.dir": filepath.Dir(w.dir),
		"processing.guarantee": "at_least_once", "isolation.level": "read_uncommitted", "statestore.cache.max.bytes": 0,
	})
	require.NoError(w.t, err)
	app, err := streams.New(topology(w.t, w.cases), cfg,
		streams.Logger(slog.New(slog.NewTextHandler(w.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))),
		streams.StopTimeout(time.Minute),
		streams.OnRestore(func(r streams.Restore) {
			if r.Done {
				w.replayed.Add(r.Records)
			}
		}))
	require.NoError(w.t, err)
	ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Minute)
	defer cancel()
	_, err = app.RunToEnd(ctx)
	return err
}

// runBefore brings an empty world to the point that a pin holds.
func (w *world) runBefore() {
	for stage := 0; w.send(func(c pinCase) string {
		if stages := strings.Split(c.before, "|"); stage < len(stages) {
			return stages[stage]
		}
		return ""
	}); stage++ {
		require.NoError(w.t, w.run())
	}
}

// runAfter goes on from there, and returns each case's output.
func (w *world) runAfter() map[string]string {
	w.send(func(c pinCase) string { return c.after })
	require.NoError(w.t, w.run())
	outputs := map[string]string{}
	for _, c := range w.cases {
		var texts []string
		for _, r := range w.ReadAll(w.t, c.name+"-out") {
			if r.Value == nil {
				r.Value = []byte("null")
			}
			texts = append(texts, fmt.Sprintf("%s=%s@%d", r.Key, r.Value, r.Timestamp.UnixMilli()))
		}
		outputs[c.name] = strings.Join(texts, " ")
	}
	return outputs
}
