// Package check makes the input of a chaos run, and judges what became of it against sequential
// models. It imports nothing of Freshet's but another model, so that no fault can hide in shared code.
//
// To add a workload, add it to [Workloads], and its topology to package app under the same name.
package check

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Workloads are those that a run can choose from.
var Workloads = []Workload{bank, windows, streamJoin, foreignJoin, counts, screening, idle, backfill, shop, Takeover}

// Tick is the event time between two calls of a Feed.
const Tick = 100 * time.Millisecond

// Feed returns the input of one tick. No partition's input gets more than a second ahead of another's.
type Feed func(now time.Time) []*kgo.Record

// Dialogue makes input that depends on the output. It is given the results that are new since its
// last call, whose input has by then been acknowledged, and whether to go on. It returns input, and
// whether it awaits a result.
type Dialogue func(results []*kgo.Record, more bool) (input []*kgo.Record, waiting bool)

// Workload is some input, with a model of what must become of it.
type Workload struct {
	Name            string
	Inputs, Outputs []string
	// Tables are its outputs in PostgreSQL.
	Tables []string
	// Trails is set if its last results follow watermarks, which come a while after the last commit.
	Trails bool
	// Alone makes it an app of its own, which starts with the first fault. Otherwise it is part of MainApp.
	Alone bool
	// Partitions, if set, is how many its topics have in place of the run's number.
	Partitions int32
	// Grows lets its inputs gain partitions. Their times must never go back.
	Grows bool
	// Stores are compared both in their changelogs and on the instances. Their values are JSON.
	Stores []Store
	// One of these three is the source of the input. A backlog is there from the start, in the
	// partitions that its records name, and each round has an equal share of each partition.
	NewFeed     func(*rand.Rand) Feed
	NewDialogue func(rng *rand.Rand, partitions int32, now time.Time) Dialogue
	Backlog     func(rng *rand.Rand, partitions int32, rounds int, now time.Time) []*kgo.Record
	// Closing, if set, makes the record that each input partition gets once all else is processed.
	Closing func(topic string, now time.Time) *kgo.Record
	Judge   func(Evidence, *Verdict)
}

// MainApp is the application.id of the workloads that share a topology.
const MainApp = "chaos"

// App returns the application.id that the workload runs under.
func (w Workload) App() string {
	if w.Alone {
		return w.Name
	}
	return MainApp
}

// Changelog names the topic of one of the workload's stores.
func (w Workload) Changelog(store string) string { return w.App() + "-" + store + "-changelog" }

// Store names a store. Key, if set, turns a changelog key into the text that the instances report.
type Store struct {
	Name string
	Key  func([]byte) string
}

// Evidence is what a run left behind.
type Evidence struct {
	// Topics has the committed records of inputs and outputs, each partition's in order, and those of
	// an input that Grows in order of time. Models start from the input as Kafka has it, not as it was sent.
	Topics map[string][]*kgo.Record
	// Tables has the rows of each, as their columns with spaces between.
	Tables map[string][]string
	// Stores has the copies of each store.
	Stores map[string][]Copy
}

// Copy is a store's final contents according to one source.
type Copy struct {
	Source string
	Rows   map[string]json.RawMessage
}

// Verdict counts departures from a model. One fault may show in the output and in each copy of a
// store, and then counts for each.
type Verdict struct {
	Lost, Duplicated, Wrong int
	// Checked counts the results that the model expected.
	Checked int
	// Examples describes the first few of each kind.
	Examples []string
	// Excused counts the departures that the model has to allow, for want of proof.
	Excused int
}

func (v *Verdict) note(count *int, kind, format string, args []any) {
	const examples = 4
	if *count++; *count <= examples {
		v.Examples = append(v.Examples, kind+": "+fmt.Sprintf(format, args...))
	}
}

func (v *Verdict) lost(format string, args ...any)  { v.note(&v.Lost, "lost", format, args) }
func (v *Verdict) wrong(format string, args ...any) { v.note(&v.Wrong, "wrong", format, args) }
func (v *Verdict) duplicated(format string, args ...any) {
	v.note(&v.Duplicated, "duplicated", format, args)
}

// Once requires that got has each of want exactly once, and nothing else.
func (v *Verdict) Once(where string, want, got []string) {
	times := make(map[string]int, len(want))
	for _, item := range want {
		times[item] = 0
	}
	for _, item := range got {
		n, wanted := times[item]
		if !wanted {
			v.wrong("%s has %s", where, item)
			continue
		}
		if times[item]++; n > 0 {
			v.duplicated("%s in %s", item, where)
		}
	}
	v.Checked += len(want)
	for _, item := range want {
		if times[item] == 0 {
			v.lost("%s from %s", item, where)
		}
	}
}

// table requires that got has exactly the rows of want.
func (v *Verdict) table(where string, want map[string]string, got map[string]json.RawMessage) {
	v.Checked += len(want)
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if value, ok := got[key]; !ok {
			v.lost("%s from %s", key, where)
		} else if string(value) != want[key] {
			v.wrong("%s has %s=%s, not %s", where, key, value, want[key])
		}
	}
	for key, value := range got {
		if _, ok := want[key]; !ok {
			v.wrong("%s has %s=%s, not nothing", where, key, value)
		}
	}
}

// counts requires that got has exactly the numbers of want.
func (v *Verdict) counts(where string, want, got map[string]int) {
	v.Checked += len(want)
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if got[key] < want[key] {
			v.lost("%s has %s=%d, not %d", where, key, got[key], want[key])
		} else if got[key] > want[key] {
			v.duplicated("%s has %s=%d, not %d", where, key, got[key], want[key])
		}
	}
	for key := range got {
		if want[key] == 0 {
			v.wrong("%s has %s", where, key)
		}
	}
}

// lastCounts reads updates of counts, which are 8 bytes each and must rise.
func (v *Verdict) lastCounts(updates []*kgo.Record, key func([]byte) string) map[string]int {
	counts := map[string]int{}
	for _, r := range updates {
		k := key(r.Key)
		if len(r.Value) != 8 {
			v.wrong("the count of %s is %q", k, r.Value)
			continue
		}
		n := int(binary.BigEndian.Uint64(r.Value))
		if n <= counts[k] {
			v.duplicated("the count of %s goes from %d to %d", k, counts[k], n)
		}
		counts[k] = n
	}
	return counts
}

func decode[T any](v *Verdict, data []byte) (value T) {
	if err := json.Unmarshal(data, &value); err != nil {
		v.wrong("%q: %v", data, err)
	}
	return value
}

// Latest reads records as a table. key may be nil for keys that are text.
func Latest(records []*kgo.Record, key func([]byte) string) map[string]json.RawMessage {
	rows := map[string]json.RawMessage{}
	for _, r := range records {
		k := string(r.Key)
		if key != nil {
			k = key(r.Key)
		}
		if rows[k] = r.Value; r.Value == nil {
			delete(rows, k)
		}
	}
	return rows
}

func record(topic, key, value string, at time.Time) *kgo.Record {
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: at}
}

// earlier returns a time up to limit before now.
func earlier(rng *rand.Rand, now time.Time, limit time.Duration) time.Time {
	return now.Add(-time.Duration(rng.Int64N(limit.Milliseconds())) * time.Millisecond)
}
