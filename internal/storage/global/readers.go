package global

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// snapshotLife bounds how long a cached snapshot keeps Pebble from freeing memory and files.
const snapshotLife = time.Second

// readers serves point reads from cached snapshots, as opening one costs more than the read.
type readers struct {
	part  *state.Partition
	slots []slot
	near  sync.Pool // of *slot, so that a processor tends to keep the same one
	// epoch is odd during a commit, when no snapshot is reused: some would show the commit and
	// others not, and a reader could see a value go back.
	epoch atomic.Uint64
	armed atomic.Bool
}

type slot struct {
	mu       sync.Mutex
	snapshot state.Snapshot
	epoch    uint64
	_        [96]byte // a cache line of its own
}

func newReaders(part *state.Partition) *readers {
	r := &readers{part: part, slots: make([]slot, 4*runtime.GOMAXPROCS(0))}
	var turn atomic.Uint32
	r.near.New = func() any { return &r.slots[turn.Add(1)%uint32(len(r.slots))] }
	return r
}

func (r *readers) get(key, dst []byte) (value []byte, timestamp int64, ok bool, err error) {
	s, _ := r.near.Get().(*slot)
	s.mu.Lock()
	if epoch := r.epoch.Load(); s.snapshot == nil || s.epoch != epoch || epoch%2 == 1 {
		s.close()
		s.snapshot, s.epoch = r.part.Committed(), epoch
		if !r.armed.Swap(true) {
			time.AfterFunc(snapshotLife, func() {
				r.armed.Store(false)
				r.release()
			})
		}
	}
	if value, timestamp, ok = state.GetValue(s.snapshot, key); ok {
		if dst = append(dst, value...); dst == nil {
			dst = []byte{} // empty is not null
		}
	} else {
		err = s.snapshot.Err()
	}
	s.mu.Unlock()
	r.near.Put(s)
	return dst, timestamp, ok, err
}

// during runs a change of the committed data.
func (r *readers) during(change func() error) error {
	r.epoch.Add(1)
	defer r.epoch.Add(1)
	return change()
}

func (r *readers) release() {
	for i := range r.slots {
		s := &r.slots[i]
		s.mu.Lock()
		s.close()
		s.mu.Unlock()
	}
}

func (s *slot) close() {
	if s.snapshot != nil {
		s.snapshot.Close()
		s.snapshot = nil
	}
}
