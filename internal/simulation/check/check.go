// Package check makes up an app's input, works out what its output must be, and judges what came.
// It imports nothing of Freshet's.
package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// End begins the keys or values of the records that only move event time on, and of their results.
// Those results are not judged.
const End = "end"

// Record is a record of an input or output topic.
type Record struct {
	Topic, Key, Value string
	Time              int64 // in milliseconds since 1970
}

// Tally counts what went wrong.
type Tally struct {
	Lost, Duplicated, Wrong, Stuck int
	// Findings describes the first few.
	Findings []string
}

// Failed reports whether anything went wrong.
func (t Tally) Failed() bool { return t.Lost+t.Duplicated+t.Wrong+t.Stuck > 0 }

func (t Tally) String() string {
	return fmt.Sprintf("lost=%d duplicated=%d wrong=%d stuck=%d", t.Lost, t.Duplicated, t.Wrong, t.Stuck)
}

// Add adds another tally's counts and findings.
func (t *Tally) Add(o Tally) {
	t.Lost, t.Duplicated, t.Wrong, t.Stuck = t.Lost+o.Lost, t.Duplicated+o.Duplicated, t.Wrong+o.Wrong, t.Stuck+o.Stuck
	t.Findings = append(t.Findings, o.Findings...)
}

// Note adds one to count, which is a field of the tally, and describes why.
func (t *Tally) Note(count *int, format string, args ...any) {
	const most = 20
	if *count++; len(t.Findings) < most {
		t.Findings = append(t.Findings, fmt.Sprintf(format, args...))
	}
}

// shape says how an output's records are read. A value is a list of items, with commas between.
type shape int

const (
	events shape = iota // a key's records together hold its items
	finals              // a key has one record, with all its items
	table               // a key's last record holds its items
	sums                // a key has one record, a sum of positive amounts
)

type output struct {
	shape shape
	items map[string][]string // by key
}

func (o output) add(key, item string) { o.items[key] = append(o.items[key], item) }

// Judge compares the committed output, in the order of each partition, with the model's. Unless
// exactlyOnce, an input may count more than once, but must still count.
func (w *Workload) Judge(committed []Record, exactlyOnce bool) Tally {
	return w.judge(committed, judge{exactlyOnce: exactlyOnce})
}

// JudgeSoFar is Judge for an app that a real loss has stopped. Results may be missing, but each that
// has come must be right.
func (w *Workload) JudgeSoFar(committed []Record, exactlyOnce bool) Tally {
	return w.judge(committed, judge{exactlyOnce: exactlyOnce, unfinished: true})
}

func (w *Workload) judge(committed []Record, j judge) Tally {
	values := map[string]map[string][]string{}
	for topic := range w.outputs {
		values[topic] = map[string][]string{}
	}
	for _, r := range committed {
		if !strings.HasPrefix(r.Key, End) && !strings.HasPrefix(r.Value, End) {
			values[r.Topic][r.Key] = append(values[r.Topic][r.Key], r.Value)
		}
	}
	for _, topic := range w.Outputs() {
		want := w.outputs[topic]
		keys := slices.Concat(slices.Collect(maps.Keys(want.items)), slices.Collect(maps.Keys(values[topic])))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			j.key(topic+" "+key, want.shape, want.items[key], values[topic][key])
		}
	}
	return j.Tally
}

type judge struct {
	Tally
	exactlyOnce, unfinished bool
}

func (j *judge) key(name string, s shape, want, values []string) {
	if j.unfinished {
		want = j.due(s, want, values)
	}
	switch {
	case s == sums && len(want) > 0 && len(values) > 0:
		j.sum(name, want[0], values)
		return
	case s == table:
		values = values[max(len(values)-1, 0):]
	}
	counts := map[string]int{}
	for _, value := range values {
		for item := range strings.SplitSeq(value, ",") {
			counts[item]++
		}
	}
	if s == finals && j.exactlyOnce && len(values) > 1 {
		j.Note(&j.Wrong, "%s has several final results: %q", name, values)
	}
	for _, item := range want {
		if n := counts[item]; n == 0 {
			j.Note(&j.Lost, "%s lacks %s", name, item)
		} else if n > 1 && j.exactlyOnce {
			j.Note(&j.Duplicated, "%s has %s %d times", name, item, n)
		}
		delete(counts, item)
	}
	for _, item := range slices.Sorted(maps.Keys(counts)) {
		j.Note(&j.Wrong, "%s has %q, but should have %q", name, item, want)
	}
}

// due returns the items that a key's records must have, given that those have come.
func (j *judge) due(s shape, want, values []string) []string {
	if len(values) > 0 && (s == finals || s == sums) {
		return want
	}
	if s == table && !j.exactlyOnce { // A row may have gone back to its last commit.
		values = values[max(len(values)-1, 0):]
	}
	seen := strings.Split(strings.Join(values, ","), ",")
	return slices.DeleteFunc(slices.Clone(want), func(item string) bool { return !slices.Contains(seen, item) })
}

func (j *judge) sum(name, want string, values []string) {
	if len(values) > 1 && j.exactlyOnce {
		j.Note(&j.Duplicated, "%s came %d times: %q", name, len(values), values)
	}
	right, _ := strconv.Atoi(want)
	for _, value := range values {
		switch sum, err := strconv.Atoi(value); {
		case err != nil:
			j.Note(&j.Wrong, "%s is %q, but should be %d", name, value, right)
		case sum < right:
			j.Note(&j.Lost, "%s is only %d, but should be %d", name, sum, right)
		case sum > right && j.exactlyOnce:
			j.Note(&j.Duplicated, "%s is %d, but should be only %d", name, sum, right)
		}
	}
}
