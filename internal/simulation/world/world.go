package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/runtime/manifest"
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
	migrated atomic.Bool   // an instance has logged that the migration has finished

	mu          sync.Mutex // never held while time passes
	fleet       []*machine
	traps       []*trap
	obstacles   []*obstacle
	callbacks   []*callbackTrap
	distortions []*distortion
	links       []*link
	reserved    map[string]bool
	halted      bool // no instance may start
	deployed    release
	ledger      check.Ledger
	lossNamed   time.Time // when a real loss first stopped an instance after the faults
	result      check.Result
}

func newWorld(s scenario) *world {
	w := &world{scenario: s, began: time.Now(), calm: make(chan struct{}), reserved: map[string]bool{}, result: check.NewResult()}
	for _, f := range slices.Concat(faults, losses) {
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
	for _, topic := range slices.Concat(w.workload.Streams, w.workload.Globals) {
		must(w.cluster.CreateTopic(topic, s.partitions, nil))
	}
	var limits map[string]string
	if s.smallMessages {
		limits = map[string]string{"max.message.bytes": "1024"}
		w.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	}
	for _, topic := range w.workload.Outputs() {
		must(w.cluster.CreateTopic(topic, s.partitions, limits))
	}
	if s.app.matched != "" {
		must(w.cluster.CreateTopic(s.app.matched, s.partitions, nil))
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
	output := w.client.newReader(w.workload.Outputs(), w.database)
	var tally check.Tally
	judge, finished := w.workload.Judge, w.awaitOutput(output, &tally)
	if !finished {
		judge = w.workload.JudgeSoFar
		w.count(func(r *check.Result) { r.Unfinished++ })
	} else if w.app.matched != "" && !w.lossy && !tally.Failed() {
		w.tryIsolation(&tally)
	}
	w.stopAll(&tally)
	seconds := time.Since(w.began).Seconds()
	time.Sleep(time.Minute) // for anything that an open transaction hides
	tally.Add(judge(output.readOn(), w.exactlyOnce))

	w.mu.Lock() // for good, so that the result is the last line
	w.result.Tally.Add(tally)
	w.result.Seconds = seconds
	return w.result
}

// feed writes the live input at the pace of its times.
func (w *world) feed() {
	began := time.Now()
	for _, r := range w.workload.Live {
		time.Sleep(time.Until(began.Add(time.Duration(r.Time-w.workload.Live[0].Time) * time.Millisecond)))
		release, ok := w.reserve(theFeed)
		for ; !ok; release, ok = w.reserve(theFeed) {
			time.Sleep(20 * ms)
		}
		w.client.write(r)
		release()
	}
}

// awaitOutput waits until the app has committed all its input and given all its results. It reports
// false if a real loss has stopped the app.
func (w *world) awaitOutput(output *reader, t *check.Tally) bool {
	deadline := time.Now().Add(recoveryTime)
	for {
		time.Sleep(time.Second)
		behind := w.unprocessed()
		if len(behind) == 0 && w.workload.Judge(output.readOn(), w.exactlyOnce).Lost == 0 {
			w.note("all results have come")
			return true
		}
		if w.hasGivenUp() {
			w.note("the loss has stopped the app")
			return false
		}
		if time.Now().After(deadline) {
			if len(behind) > 0 {
				t.Note(&t.Stuck, "%s after the last fault, the app has yet to commit %s", recoveryTime, strings.Join(behind, ", "))
			}
			return true
		}
	}
}

// unprocessed names the partitions that have records past the app's commit.
func (w *world) unprocessed() (behind []string) {
	for _, topic := range w.cluster.Topics() {
		if w.isRead(topic) {
			behind = append(behind, w.uncommitted(topic)...)
		}
	}
	return behind
}

// uncommitted is unprocessed for one topic.
func (w *world) uncommitted(topic string) (behind []string) {
	for _, p := range w.cluster.PartitionInfos(topic) {
		from := w.committed(topic, p.Partition)
		if records, next := w.cluster.Read(topic, p.Partition, from); len(records) > 0 || next < p.HighWatermark {
			behind = append(behind, fmt.Sprintf("%s/%d from %d to %d", topic, p.Partition, from, p.HighWatermark))
		}
	}
	return behind
}

// committed returns the group's offset, or 0.
func (w *world) committed(topic string, partition int32) int64 {
	if group := w.cluster.GroupInfo(applicationID); group != nil {
		return group.Commits[topic][partition].Offset
	}
	return 0
}

// isRead reports whether a topic is the input of tasks.
func (w *world) isRead(topic string) bool {
	return slices.Contains(w.workload.Streams, topic) || strings.HasSuffix(topic, "-repartition")
}

// isChangelog reports whether a topic is a store's. The app's record has such a name too.
func isChangelog(topic string) bool {
	return strings.HasSuffix(topic, "-changelog") && !manifest.IsTopic(topic)
}

func (w *world) changelogs() []string {
	return slices.DeleteFunc(w.cluster.Topics(), func(topic string) bool { return !isChangelog(topic) })
}

// stopAll stops every instance, and demands that each does so in time.
func (w *world) stopAll(t *check.Tally) {
	w.setHalted(true)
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

// Besides topics, a fault can reserve the writing of input, and the starting and stopping of all instances.
const theFeed, theFleet = "the feed", "the fleet"

// reserve keeps others from some things until release. It reports false if any of them is taken.
func (w *world) reserve(things ...string) (release func(), ok bool) {
	set := func(taken bool) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		if taken && slices.ContainsFunc(things, func(thing string) bool { return w.reserved[thing] }) {
			return false
		}
		for _, thing := range things {
			w.reserved[thing] = taken
		}
		return true
	}
	return func() { set(false) }, set(true)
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
