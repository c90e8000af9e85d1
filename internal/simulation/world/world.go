package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/simulation/broker"
	"github.com/freshet-go/freshet/internal/simulation/check"
)

// world is a cluster, the machines that run an app on it, and the faults that strike them.
type world struct {
	scenario
	began    time.Time
	workload *check.Workload
	cluster  *broker.Cluster
	client   *client
	calm     chan struct{} // closed when faults end

	mu        sync.Mutex // never held while time passes
	fleet     []*machine
	traps     []*trap
	obstacles []*obstacle
	callbacks []*callbackTrap
	result    check.Result
}

func newWorld(s scenario) *world {
	w := &world{scenario: s, began: time.Now(), calm: make(chan struct{}), result: check.NewResult()}
	for _, f := range faults {
		w.result.Faults[f.name] = 0
	}
	for key, codes := range broker.Retriable {
		for _, code := range codes {
			w.result.Codes[codeName(key, code)] = 0
		}
	}
	live := w.began.Add(-time.Hour)
	w.workload = s.app.workload(s.random, check.Span{Start: live.Add(-s.backlog).UnixMilli(), Live: live.UnixMilli(), End: live.Add(faultTime).UnixMilli()})
	var err error
	w.cluster, err = broker.New(s.oldTransactions)
	must(err)
	for _, topic := range slices.Concat(w.workload.Streams, w.workload.Globals, w.workload.Outputs()) {
		must(w.cluster.CreateTopic(topic, s.partitions, nil))
	}
	w.client = w.newClient()
	return w
}

func (w *world) run() check.Result {
	w.note("%v", w.scenario)
	w.client.write(w.workload.Preloaded...)
	for range w.machines {
		w.addMachine()
	}
	var busy sync.WaitGroup
	busy.Go(w.feed)
	w.strikeUntil(time.Now().Add(faultTime), &busy)
	close(w.calm)
	busy.Wait()
	w.note("the faults have ended")

	w.client.write(w.workload.Closing...)
	output := w.client.newReader(w.workload.Outputs())
	var tally check.Tally
	w.awaitOutput(output, &tally)
	w.stopAll(&tally)
	seconds := time.Since(w.began).Seconds()
	time.Sleep(time.Minute) // for anything that an open transaction hides
	tally.Add(w.workload.Judge(output.readOn(), w.exactlyOnce))

	w.mu.Lock() // for good, so that the result is the last line
	w.result.Tally, w.result.Seconds = tally, seconds
	return w.result
}

// feed writes the live input at the pace of its times.
func (w *world) feed() {
	began := time.Now()
	for _, r := range w.workload.Live {
		time.Sleep(time.Until(began.Add(time.Duration(r.Time-w.workload.Live[0].Time) * time.Millisecond)))
		w.client.write(r)
	}
}

// awaitOutput waits until the app has committed all its input and given all its results.
func (w *world) awaitOutput(output *reader, t *check.Tally) {
	deadline := time.Now().Add(recoveryTime)
	for {
		time.Sleep(time.Second)
		behind := w.unprocessed()
		if len(behind) == 0 && w.workload.Judge(output.readOn(), w.exactlyOnce).Lost == 0 {
			w.note("all results have come")
			return
		}
		if time.Now().After(deadline) {
			if len(behind) > 0 {
				t.Note(&t.Stuck, "%s after the last fault, the app has yet to commit %s", recoveryTime, strings.Join(behind, ", "))
			}
			return
		}
	}
}

// unprocessed names the partitions that have records past the app's commit.
func (w *world) unprocessed() (behind []string) {
	group := w.cluster.GroupInfo(applicationID)
	if group == nil {
		return []string{"anything"}
	}
	for _, topic := range w.cluster.Topics() {
		if !slices.Contains(w.workload.Streams, topic) && !strings.HasSuffix(topic, "-repartition") {
			continue
		}
		for _, p := range w.cluster.PartitionInfos(topic) {
			from := max(group.Commits[topic][p.Partition].Offset, p.LogStartOffset)
			if records, next := w.client.read(topic, p.Partition, from); len(records) > 0 || next < p.HighWatermark {
				behind = append(behind, fmt.Sprintf("%s/%d from %d to %d", topic, p.Partition, from, p.HighWatermark))
			}
		}
	}
	return behind
}

// stopAll stops every instance, and demands that each does so in time.
func (w *world) stopAll(t *check.Tally) {
	for _, m := range w.allMachines() {
		m.retired.Store(true)
	}
	running := w.processes()
	for _, p := range running {
		p.stop()
	}
	deadline := time.Now().Add(2 * stopTimeout)
	for _, p := range running {
		select {
		case <-p.exited:
		case <-time.After(time.Until(deadline)):
			t.Note(&t.Stuck, "%s did not stop within %s", p.name, 2*stopTimeout)
		}
	}
}

// note adds a line to the history.
func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fmt.Printf("%8.3f %s\n", time.Since(w.began).Seconds(), strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; "))
}

// count changes the result.
func (w *world) count(change func(*check.Result)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.result)
}

func (w *world) isCalm() bool { return closed(w.calm) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// enlist adds an item to one of the world's lists. The function that it returns takes the item out,
// and reports whether it was still there.
func enlist[T any](w *world, list *[]*T, item *T) (withdraw func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, item)
	return func() bool { return take(w, list, func(other *T) bool { return other == item }) != nil }
}

// take removes the first match from one of the world's lists. It returns nil if there is none.
func take[T any](w *world, list *[]*T, matches func(*T) bool) *T {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(*list, matches)
	if i < 0 {
		return nil
	}
	item := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return item
}
