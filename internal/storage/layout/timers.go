package layout

import (
	"encoding/binary"
	"iter"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// timerRows + key -> the timer's time. DueArea orders them.
const timerRows = 0

// Timers returns the spec of a store with a timer for each key, by the wall clock or by event time.
func Timers(name string, wall bool) *Spec {
	spec := &Spec{Name: name, Kind: "timers(event time)", Timed: !wall, NoCache: true, NewFormat: func() Format { return new(TimerFormat) }}
	if wall {
		spec.Kind = "timers(wall clock)"
	}
	return spec
}

// NoTimer stands for the time of a timer that is not set.
const NoTimer = -1

// TimerFormat is that store's format. As a Format it shows each time as an int64.
type TimerFormat struct {
	local []byte
	value [timeBytes]byte
}

func (f *TimerFormat) rowKey(key []byte) []byte {
	f.local = append(append(f.local[:0], timerRows), key...)
	return f.local
}

func (f *TimerFormat) encode(time int64) []byte {
	if time == NoTimer {
		return nil
	}
	return binary.BigEndian.AppendUint64(f.value[:0], uint64(time))
}

// Time returns that of a key's timer.
func (f *TimerFormat) Time(r state.Reader, key []byte) int64 {
	if value, ok := r.Get(f.rowKey(key)); ok {
		return int64(binary.BigEndian.Uint64(value))
	}
	return NoTimer
}

// Replace moves a key's timer from one time to another, without logging it.
func (f *TimerFormat) Replace(p *state.Partition, key []byte, old, time int64) {
	if old != NoTimer {
		f.local = AppendDue(f.local[:0], old, key)
		p.Delete(f.local)
	}
	if putOrDelete(p, f.rowKey(key), f.encode(time)); time != NoTimer {
		f.local = AppendDue(f.local[:0], time, key)
		p.PutIndex(f.local)
	}
}

// Log writes a key's timer to the changelog. Its time is not the record's, since brokers refuse the future.
func (f *TimerFormat) Log(p *state.Partition, key []byte, time int64) {
	p.Log(key, f.encode(time), -1, nil)
}

// Apply implements Format.
func (f *TimerFormat) Apply(p *state.Partition, r *record.Record) error {
	switch {
	case r.Key == nil:
	case r.Value == nil:
		f.Replace(p, r.Key, f.Time(p, r.Key), NoTimer)
	case len(r.Value) != timeBytes || r.Value[0] >= 0x80:
		return notOfKind("a timer's")
	default:
		f.Replace(p, r.Key, f.Time(p, r.Key), int64(binary.BigEndian.Uint64(r.Value)))
	}
	return p.Err()
}

// Get implements Format.
func (f *TimerFormat) Get(r state.Reader, key []byte, _ int64) ([]byte, int64, bool) {
	time := f.Time(r, key)
	return f.encode(time), time, time != NoTimer
}

// Put implements Format. Only the operator sets timers, so it stores nothing.
func (*TimerFormat) Put(*state.Partition, []byte, []byte, int64) bool { return false }

// Scan implements Format.
func (*TimerFormat) Scan(r state.Reader, q Range) iter.Seq[Entry] {
	from, to := append([]byte{timerRows}, q.From...), []byte{timerRows + 1}
	if q.To != nil {
		to = append([]byte{timerRows}, q.To...)
	}
	from, to = q.Resume(from, to)
	return func(yield func(Entry) bool) {
		for local, value := range r.Scan(from, to, q.Reverse) {
			if !yield(Entry{Key: local[1:], Value: value, Time: int64(binary.BigEndian.Uint64(value)), Cursor: local}) {
				return
			}
		}
	}
}
