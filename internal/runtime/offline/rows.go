package offline

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// The temporary database has diskMemory, and writes reach it once they take flushBytes.
const diskMemory, flushBytes = 48 << 20, 8 << 20

// Row is an entry of a store. In a window store its key ends with the window.
type Row struct {
	// Value is nil for a delete.
	Key, Value []byte
	Time       int64
	// Headers are only a raw store's.
	Headers   []serde.Header
	Partition int32
}

// Rows is a copy of a store, in a temporary directory until it is closed. One goroutine uses it at a time.
type Rows struct {
	*Store
	dir   string
	db    *state.DB
	parts []*part
	// spread is the count among which keys are placed. It is below that of parts where the tasks also have a larger input.
	spread int32
	keys   evidence
	raw    lastRecords
	// newest is the latest time of any record, or -1.
	newest int64
}

// part is one partition of the copy.
type part struct {
	*state.Partition
	// format reads it, and hides what has expired for its task.
	format layout.Format
	// next is the offset after the last record that was read.
	next int64
}

// Load copies a store. If only is not nil, the copy need be right only for that key, without its window.
func (a *App) Load(ctx context.Context, s *Store, only []byte) (*Rows, error) {
	if err := s.Readable(); err != nil {
		return nil, err
	}
	count, err := a.Source.Partitions(ctx, s.Topic)
	if err != nil {
		return nil, err
	} else if count == 0 {
		return nil, a.Source.Missing(s)
	}
	spread := s.routing.Tasks
	if spread == 0 && s.outline.Input != "" {
		if spread, err = a.Source.Partitions(ctx, s.outline.Input); err != nil {
			return nil, err
		}
	}
	r, err := newRows(s, count, spread)
	if err != nil {
		return nil, err
	}
	commits := s.byTask(a.Commits)
	for p := range r.Partitions() {
		err := r.load(ctx, p, commits[p], only, func(apply func(*record.Record) error) error {
			if count > r.Partitions() {
				return r.merged(ctx, a.Source, count, apply)
			}
			return a.Source.Read(ctx, s, p, commits[p], apply)
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("reading the store %s: %w", s.Name, err), r.Close())
		}
	}
	return r, nil
}

// newRows makes an empty copy of a store whose topic has that many partitions. spread is 0 if it is not known.
func newRows(s *Store, count, spread int32) (r *Rows, err error) {
	if s.Global != "" {
		count = 1
	}
	r = &Rows{Store: s, spread: min(count, cmp.Or(spread, count)), newest: -1, keys: evidence{fit: record.AllPartitioners}, raw: lastRecords{repeat: s.Kind == layout.JoinWindowKind}}
	if !s.keyed || s.detail.Unhashed {
		r.keys.fit = 0
	}
	if r.dir, err = os.MkdirTemp("", "freshet-state-"); err != nil {
		return nil, fmt.Errorf("making room for a copy of the store %s; set TMPDIR to a directory with enough: %w", s.Name, err)
	}
	if r.db, err = state.Open(r.dir, state.Options{MemoryBytes: diskMemory}); err != nil {
		return nil, errors.Join(err, os.RemoveAll(r.dir))
	}
	for p := range count {
		copied := new(part)
		if copied.Partition, err = r.db.Partition(state.ID{Store: "rows", Partition: p}, false); err != nil {
			return nil, errors.Join(err, r.Close())
		}
		if r.parts = append(r.parts, copied); !s.Raw {
			copied.format = s.spec.NewFormat()
		}
	}
	return r, nil
}

// Close deletes the copy.
func (r *Rows) Close() error { return errors.Join(r.db.Close(), os.RemoveAll(r.dir)) }

// Partitions counts the store's. A global store has one.
func (r *Rows) Partitions() int32 { return int32(len(r.parts)) }

// Spread counts those that keys are placed among, which are the first.
func (r *Rows) Spread() int32 { return r.spread }

func (r *Rows) load(ctx context.Context, partition int32, commits commit.Offsets, only []byte, read func(apply func(*record.Record) error) error) error {
	into, report := r.parts[partition], task.ReadReport(slices.Collect(maps.Values(commits))...)
	if watermark, lags := report.StoreWatermark(r.Name); lags {
		layout.ExpireBy(into.format, func() *int64 { return &watermark })
	}
	rows, wanted := r.replay(ctx, report), r.filter(only)
	err := read(func(rec *record.Record) error {
		if into.next = rec.Offset + 1; rec.Key == nil {
			return nil
		}
		if key := r.loggedKey(rec); !layout.IsHistoryRecord(key) {
			r.newest = max(r.newest, rec.Time)
			r.keys.add(r.hashed(key), partition, r.spread)
		}
		if !wanted(rec) {
			return nil
		}
		// The app has committed past an input's record, so it has skipped any that it cannot read.
		if err := rows.Apply(into.Partition, rec); err != nil && (r.logged() || errors.Is(err, serde.ErrOutage)) {
			return fmt.Errorf("the record at offset %d of %s/%d: %w", rec.Offset, r.Topic, partition, err)
		}
		return r.commitIfFull(into.Partition)
	})
	return cmp.Or(err, into.Err(), r.db.Commit(into.Seal()))
}

func (r *Rows) commitIfFull(p *state.Partition) error {
	if p.PendingBytes() < flushBytes {
		return nil
	}
	return r.db.Commit(p.Seal())
}

// replay returns the layout for one partition's records, whose task has made that report.
func (r *Rows) replay(ctx context.Context, report task.Report) state.Layout {
	var rows state.Layout = topicRows{r.Store}
	switch {
	case r.Raw:
		return &r.raw
	case r.logged():
		replay := r.spec.NewReplay(report)
		replay.SetVersion(r.version)
		return replay
	case r.newRows != nil:
		rows = r.newRows(ctx)
	}
	return new(task.Settings).WithoutFuture(rows, r.Topic, report, nil)
}

// filter passes a key's records, and those that move the time by which the store expires.
func (r *Rows) filter(only []byte) func(*record.Record) bool {
	highest := int64(math.MinInt64)
	return func(rec *record.Record) bool {
		key, before := r.loggedKey(rec), highest
		switch {
		case only == nil || !r.logged() && (r.Keys.IsJSON() || r.newRows != nil):
			return true
		case r.Windows != nil && len(key) >= r.Windows.KeyBytes():
			highest = max(highest, r.Windows.Position(key))
		case r.Kind == layout.VersionedKind:
			highest = max(highest, rec.Time)
		}
		return highest > before || bytes.Equal(r.Inner(key), only)
	}
}

// All yields the rows of one partition after another, each valid for its step. Of a versioned store it
// yields every version, deletes too. An error is the last item.
func (r *Rows) All() iter.Seq2[Row, error] { return r.scan(layout.All(), true) }

// Latest is All with only each key's present value.
func (r *Rows) Latest() iter.Seq2[Row, error] { return r.scan(layout.All(), false) }

// Find is Latest for one key, without its window.
func (r *Rows) Find(key []byte) iter.Seq2[Row, error] { return r.scan(rangeOf(key), false) }

// OwnedBy yields the rows that belong to a key, in a whole copy of a store that has [Store.Owners].
func (r *Rows) OwnedBy(key []byte) iter.Seq2[Row, error] {
	ownerOf := layout.RowKeyOf(r.Kind, nil)
	return func(yield func(Row, error) bool) {
		for row, err := range r.Latest() {
			owner := ownerOf(&record.Record{Key: row.Key, Value: row.Value})
			if (err != nil || owner != nil && bytes.Equal(owner, key)) && !yield(row, err) {
				return
			}
		}
	}
}

func rangeOf(key []byte) layout.Range {
	span := layout.All()
	span.From, span.To = append([]byte{}, key...), layout.Successor(key)
	return span
}

func (r *Rows) scan(span layout.Range, versions bool) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for _, p := range r.parts {
			for row := range r.scanPart(p, span, versions) {
				if layout.IsOld(row.Value) {
					yield(Row{}, fmt.Errorf("the store %s has values that its migration has yet to convert: run the app until it logs that the migration has finished", r.Name))
					return
				} else if !yield(row, nil) {
					return
				}
			}
			if err := p.Err(); err != nil {
				yield(Row{}, err)
				return
			}
		}
	}
}

func (r *Rows) scanPart(p *part, span layout.Range, versions bool) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		partition := p.ID().Partition
		if r.Raw {
			to := span.To
			if r.raw.repeat && to != nil {
				to = layout.PrefixEnd(span.From)
			}
			for _, stored := range p.Scan(span.From, to, false) {
				rec := readRecord(stored)
				if (span.To == nil || bytes.Equal(rec.Key, span.From)) && !yield(Row{rec.Key, rec.Value, rec.Time, rec.Headers, partition}) {
					return
				}
			}
			return
		}
		entries := p.format.Scan(p, span)
		if versioned, ok := p.format.(*layout.Versions); ok && versions {
			entries = versioned.Every(p)
		}
		for e := range entries {
			if !yield(Row{Key: e.Key, Value: e.Value, Time: e.Time, Partition: partition}) {
				return
			}
		}
	}
}

// Get returns a key's row in the lowest partition that has one. It belongs to the caller.
func (r *Rows) Get(key []byte) (row Row, found bool, err error) {
	for row, err := range r.Find(r.Inner(key)) {
		if err != nil || bytes.Equal(row.Key, key) {
			return Row{Key: key, Value: bytes.Clone(row.Value), Time: row.Time, Partition: row.Partition}, err == nil, err
		}
	}
	return Row{}, false, nil
}
