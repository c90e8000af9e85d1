package layout

import (
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// expiry keeps a format from expiring what records still on their way may need. Behind a
// repartition a store's own latest time is only that of the fastest writer.
type expiry struct {
	watermark *int64 // nil for none
	// trusted says that a replay's records were all in time when they were written.
	trusted bool
}

// expiringFormat is a format with an expiry.
type expiringFormat interface{ limits() *expiry }

func (e *expiry) limits() *expiry { return e }

// ExpireBy keeps a format from expiring anything past a watermark, which it asks for only if it expires by itself.
func ExpireBy(f Format, watermark func() *int64) {
	if f, ok := f.(expiringFormat); ok {
		f.limits().watermark = watermark()
	}
}

// LatestTime returns that of the newest row of a join's store or a versioned one, or else -1.
func LatestTime(f Format, r state.Reader) int64 {
	switch f := f.(type) {
	case *JoinRecords:
		return f.Clock()
	case *Versions:
		clock, _ := f.meta(r)
		return clock
	}
	return -1
}

// expiresBy returns the time to expire by, given the store's own.
func (e *expiry) expiresBy(latest int64) int64 {
	if e.watermark == nil {
		return latest
	}
	return min(latest, *e.watermark)
}

// Replay lays a changelog out, and expires no more than the task that wrote it had as of a commit.
type Replay struct {
	format    Format
	name      string
	committed atomic.Pointer[committedWatermark]
	watermark int64
	version   Version
	scratch   record.Record
}

type committedWatermark struct {
	time int64
	lags bool
}

// Report is a task's progress as of a commit.
type Report interface {
	// StoreWatermark returns the event time past which nothing in a store had expired, and whether
	// the store went by a watermark rather than by its own records.
	StoreWatermark(store string) (time int64, lags bool)
}

// NewReplay returns a layout for one partition of the store, whose task has made that report.
func (s *Spec) NewReplay(report Report) *Replay {
	r := &Replay{format: s.NewFormat(), name: s.Name}
	r.Follow(report)
	return r
}

// SetVersion has the replay mark the values that a migration has yet to convert. It comes before Apply.
func (r *Replay) SetVersion(v Version) { r.version = v }

// Follow takes a later report. Any goroutine may call it.
func (r *Replay) Follow(report Report) {
	time, lags := report.StoreWatermark(r.name)
	r.committed.Store(&committedWatermark{time, lags})
}

// Apply implements state.Layout.
func (r *Replay) Apply(p *state.Partition, rec *record.Record) error {
	if f, ok := r.format.(expiringFormat); ok {
		c := r.committed.Load()
		r.watermark, *f.limits() = c.time, expiry{&r.watermark, c.lags}
	}
	return r.format.Apply(p, r.version.read(r.format, rec, &r.scratch))
}
