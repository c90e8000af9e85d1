package check

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const idleTimeout = 1500 // milliseconds

// idle has one sensor for each partition behind a repartition. A sensor sends a burst of readings,
// all with one event time, and is then silent until their window's result has come. So only the
// idle timeout can close a window, and one that closes early lacks the rest of its burst. Half
// of the sensors have short bursts, so that windows close during faults, and half have long ones,
// so that every fault meets windows that must stay open.
var idle = Workload{
	Name: "idle", Alone: true, Partitions: 6, Inputs: []string{"readings"}, Outputs: []string{"final-readings"},
	NewDialogue: sendReadings, Judge: judgeReadings,
}

type sensor struct {
	name string
	at   time.Time // of its latest burst
	left int
	open bool
}

func (s *sensor) window() string { return fmt.Sprintf("%s@%d", s.name, s.at.UnixMilli()) }

// sendReadings puts in each reading its sensor, and the milliseconds at which it was sent.
func sendReadings(rng *rand.Rand, partitions int32, now time.Time) Dialogue {
	sensors, byKey, began := make([]*sensor, partitions), kgo.StickyKeyPartitioner(nil).ForTopic(""), time.Now()
	for n := 0; slices.Contains(sensors, nil); n++ {
		name := fmt.Sprint("s", n)
		sensors[byKey.Partition(&kgo.Record{Key: []byte(name)}, len(sensors))] = &sensor{name: name, at: now.Truncate(time.Second)}
	}
	return func(results []*kgo.Record, more bool) (input []*kgo.Record, waiting bool) {
		for i, s := range sensors {
			if slices.ContainsFunc(results, func(r *kgo.Record) bool { return windowKey(r.Key) == s.window() }) {
				s.open, s.left = false, 0
			}
			if more && !s.open {
				// No silence moves event time this far, so a burst never begins late.
				s.at, s.left, s.open = s.at.Add(time.Hour), 5+rng.IntN(10)+i%2*300, true
			}
			if more && s.left > 0 {
				s.left--
				input = append(input, record("readings", s.window(), fmt.Sprint(s.name, " ", time.Since(began).Milliseconds()), s.at))
			}
			waiting = waiting || s.open
		}
		return input, waiting
	}
}

func judgeReadings(e Evidence, v *Verdict) {
	var want, got []string
	bursts := map[string][]string{}
	for _, r := range e.Topics["readings"] {
		window := string(r.Key)
		if bursts[window] == nil {
			want = append(want, window)
		}
		bursts[window] = append(bursts[window], string(r.Value))
	}
	for _, r := range e.Topics["final-readings"] {
		window, readings := windowKey(r.Key), decode[[]string](v, r.Value)
		got = append(got, window)
		switch burst, n := bursts[window], len(readings); {
		case n == 0 || n > len(burst) || !slices.Equal(readings, burst[:n]):
			v.wrong("the final result of %s is %v, of the readings %v", window, readings, burst)
		case n == len(burst):
		// A reading had reached the brokers before the next was sent, which bounds the silence before it.
		case n+1 == len(burst) || sentAt(v, burst[n+1])-sentAt(v, burst[n-1]) >= idleTimeout:
			v.Excused++
		default:
			v.lost("%s closed after %d of %d readings, though its input was not quiet", window, n, len(burst))
		}
	}
	v.Once("final-readings", want, got)
}

func sentAt(v *Verdict, reading string) int64 {
	_, at, _ := strings.Cut(reading, " ")
	return decode[int64](v, []byte(at))
}
