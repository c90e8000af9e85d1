package check

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const ticketSpan, queueLife = 3000, 2000 // milliseconds

// screening covers the asynchronous map, deduplication and time to live.
var screening = Workload{
	Name: "screening", Inputs: []string{"scans"}, Outputs: []string{"admitted"}, Stores: []Store{{Name: "queues"}},
	NewFeed: func(rng *rand.Rand) Feed {
		n := 0
		return func(now time.Time) (records []*kgo.Record) {
			for range 5 {
				n++
				scan := fmt.Sprintf("t%d s%d", rng.IntN(3), n)
				records = append(records, record("scans", fmt.Sprint("g", rng.IntN(40)), scan, earlier(rng, now, time.Second)))
			}
			return records
		}
	},
	Judge: judgeScreening,
}

func judgeScreening(e Evidence, v *Verdict) {
	// A ticket's number is its scan's time, and a queue's is its length.
	type row struct{ number, time int64 }
	type task struct {
		clock           int64
		tickets, queues map[string]row
	}
	var want, got []string
	tasks := map[int32]*task{}
	for _, r := range e.Topics["scans"] {
		if tasks[r.Partition] == nil {
			tasks[r.Partition] = &task{tickets: map[string]row{}, queues: map[string]row{}}
		}
		t, at, gate := tasks[r.Partition], r.Timestamp.UnixMilli(), string(r.Key)
		t.clock = max(t.clock, at)
		maps.DeleteFunc(t.queues, func(_ string, q row) bool { return q.time+queueLife <= t.clock })
		ticket, _, _ := strings.Cut(gate+"/"+string(r.Value), " ")
		// Scans are too nearly in order for one to be a whole span before a remembered one.
		if first, seen := t.tickets[ticket]; seen && first.time+ticketSpan > t.clock && at-first.number < ticketSpan {
			continue
		}
		t.tickets[ticket] = row{at, t.clock}
		t.queues[gate] = row{t.queues[gate].number + 1, max(t.queues[gate].time, at)}
		want = append(want, gate+" "+strings.ToUpper(string(r.Value)))
	}
	last := map[string]int{}
	for _, r := range e.Topics["admitted"] {
		got = append(got, string(r.Key)+" "+string(r.Value))
		var ticket, n int
		if _, err := fmt.Sscanf(string(r.Value), "T%d S%d", &ticket, &n); err != nil || n < last[string(r.Key)] {
			v.wrong("admitted has %s %s after S%d", r.Key, r.Value, last[string(r.Key)])
		}
		last[string(r.Key)] = n
	}
	v.Once("admitted", want, got)

	queues := map[string]string{}
	for _, t := range tasks {
		for gate, q := range t.queues {
			queues[gate] = fmt.Sprint(q.number)
		}
	}
	for _, c := range e.Stores["queues"] {
		v.table("queues "+c.Source, queues, c.Rows)
	}
}
