package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

// healthyWait is the longest that a task may be held up by trouble that is not its own.
const healthyWait = 8 * time.Second

// tryIsolation has one more fault strike an app that has caught up, and demands that the tasks which
// it spares go on. Amid other faults, nothing would show which of them a task had waited for.
func (w *world) tryIsolation(t *check.Tally) {
	time.Sleep(2 * sessionTimeout) // for the group to drop the dead
	s, input := &strike{world: w, random: w.random}, w.workload.Streams[0]
	if w.cluster.TopicInfo(w.app.matched) != nil && w.random.IntN(2) == 0 {
		s.name = matchedDeleted
		w.writeUnjudged(w.app.matched, 1)
		time.Sleep(s.between(ms, 200*ms))
		w.cluster.Delete(w.app.matched, false)
		s.struck(w.app.matched)
	} else {
		s.name = leaderless
		defer s.depose(w.changelogs()[0], 0)()
		w.addMachine()
	}
	for end := time.Now().Add(healthyWait); time.Now().Before(end); time.Sleep(500 * ms) {
		partition := 1 + w.random.Int32N(w.partitions-1)
		if offset := w.writeUnjudged(input, partition); !w.until(healthyWait, func() bool { return w.committed(input, partition) > offset }) {
			t.Note(&t.Stuck, "%s/%d has had no commit for %s, though the only trouble is that %s", input, partition, healthyWait, s.name)
			return
		}
	}
}

// writeUnjudged writes an entry of the app tabs that changes its store, but no result.
func (w *world) writeUnjudged(topic string, partition int32) (offset int64) {
	c := w.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer c.Close()
	r := &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Append(nil, check.End, partition), Value: []byte(check.End + " hold 1")}
	must(c.ProduceSync(context.Background(), r).FirstErr())
	return r.Offset
}
