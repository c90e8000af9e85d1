package state

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// pebbleOptions trades disk space for CPU: no compression, and few, lazy compactions.
func (d *disk) pebbleOptions(memory int64) *pebble.Options {
	o := &pebble.Options{
		FS:     d.fs,
		Logger: pebbleLog{d},
		Merger: tallyMerger,
		// Later formats record how far the log was synced, which guardFS does not keep true.
		FormatMajorVersion:          pebble.FormatColumnarBlocks,
		CacheSize:                   memory, // memtables are charged to it
		MemTableSize:                uint64(min(memory/8, 32<<20)),
		MemTableStopWritesThreshold: 3,
		L0CompactionThreshold:       2 * lazyDepth,
		L0StopWritesThreshold:       math.MaxInt32, // see awaitCompaction
		LBaseMaxBytes:               512 << 20,
		MaxManifestFileSize:         4 << 20, // all of it is read at Open
		FlushDelayDeleteRange:       5 * time.Second,
		CompactionConcurrencyRange:  func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)/2) },
		EventListener: &pebble.EventListener{
			FlushEnd:       func(pebble.FlushInfo) { d.grown.Store(true) },
			DataCorruption: func(info pebble.DataCorruptionInfo) { _ = d.fs.failRead(info.Details) },
			BackgroundError: func(err error) {
				if !errors.Is(err, pebble.ErrCancelledCompaction) {
					_ = d.fs.failRead(err)
				}
			},
		},
	}
	o.TargetFileSizes[0] = 8 << 20
	o.Levels[0] = pebble.LevelOptions{BlockSize: 4 << 10, IndexBlockSize: 256 << 10, FilterPolicy: bloom.FilterPolicy(10)}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.Experimental.ReadSamplingMultiplier = -1 // reads never cause compactions
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	o.Experimental.CompactionScheduler = &scheduler{fs: d.fs}
	o.EnsureDefaults()
	return o
}

// pebbleLog keeps Pebble from ending the process.
type pebbleLog struct{ *disk }

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.log.Warn("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Fatalf(format string, args ...any) {
	_ = l.fs.failRead(fmt.Errorf(format, args...))
}

// scheduler lets compactions run. Unlike Pebble's own, it has no ticker to wake an idle process,
// and it stops after a failure, which Pebble would retry in a tight loop.
type scheduler struct {
	fs *guardFS
	db pebble.DBForCompaction

	mu       sync.Mutex
	running  int
	refused  bool // the DB then waits to be called, and does not ask again
	stopped  bool
	granting sync.WaitGroup
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) Unregister() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.granting.Wait()
}

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	allowed := s.db.GetAllowedWithoutPermission()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || s.running >= allowed || s.fs.failure() != nil {
		s.refused = true
		return false, nil
	}
	s.running++
	return true, s
}

// Done offers a finished compaction's turn to the DB, which may be waiting for one.
func (s *scheduler) Done() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.stopped && s.fs.failure() == nil {
		s.refused = false
		s.granting.Add(1)
		s.mu.Unlock()
		started := s.db.Schedule(s)
		s.granting.Done()
		s.mu.Lock()
		if started {
			return
		}
		if !s.refused {
			break
		}
	}
	s.running--
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
