package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// From ingestBytes on, a partition's writes become a table of their own. That costs a few
	// fsyncs, and saves the log, the memtable and a flush.
	ingestBytes = 512 << 10
	batchBytes  = 512 << 10 // a batch takes no further partition once it is this large
	loadPrefix  = "load-"
)

// change is one partition's part of a commit.
type change struct {
	header
	layers stack // empty if only the checkpoint moves
}

// sink takes writes: a batch or a table.
type sink interface {
	Set(key, value []byte) error
	Delete(key []byte) error
	DeleteRange(from, to []byte) error
	Merge(key, value []byte) error
}

type batchSink struct{ *pebble.Batch }

func (b batchSink) Set(key, value []byte) error       { return b.Batch.Set(key, value, nil) }
func (b batchSink) Delete(key []byte) error           { return b.Batch.Delete(key, nil) }
func (b batchSink) DeleteRange(from, to []byte) error { return b.Batch.DeleteRange(from, to, nil) }
func (b batchSink) Merge(key, value []byte) error     { return b.Batch.Merge(key, value, nil) }

func (d *disk) commit(changes []change) error {
	var small, large []change
	for _, c := range changes {
		if c.layers.bytes() >= ingestBytes {
			large = append(large, c)
		} else {
			small = append(small, c)
		}
	}
	defer d.releaseIdleCursors()
	return d.use(func() error {
		if err := d.ingest(large); err != nil {
			return err
		}
		for len(small) > 0 {
			n, err := d.writeBatch(small)
			if err != nil {
				return err
			}
			small = small[n:]
		}
		return nil
	})
}

// writeBatch commits the first n changes.
func (d *disk) writeBatch(changes []change) (n int, err error) {
	b := batchSink{d.db.NewBatch()}
	defer func() { err = errors.Join(err, b.Close()) }()
	for ; n < len(changes) && b.Len() < batchBytes; n++ {
		c := changes[n]
		gone, err := d.trim(c)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(writeSpans(b, gone), writeEntries(b, c, nil, nil)); err != nil {
			return 0, err
		}
	}
	if err := writeHeaders(b, changes[:n]); err != nil {
		return 0, err
	}
	return n, b.Commit(pebble.Sync) // guardFS makes this a write to the system, and no fsync
}

// trim returns a change's deleted ranges as Pebble keys, each cut to start at its first stored key.
// Expiry deletes from the same lower bound again and again, and overlapping range tombstones cost
// Pebble quadratic time; trimmed, they are disjoint, and those that delete nothing vanish.
func (d *disk) trim(c change) (spans, error) {
	var trimmed spans
	for _, s := range c.layers.spans() {
		to := dataLimit(nil, c.number, s.to)
		it, err := d.db.NewIter(&pebble.IterOptions{LowerBound: dataKey(nil, c.number, s.from), UpperBound: to})
		if err != nil {
			return nil, err
		}
		if it.First() {
			trimmed = append(trimmed, span{bytes.Clone(it.Key()), to})
		}
		if err := it.Close(); err != nil {
			return nil, err
		}
	}
	return trimmed, nil
}

func writeSpans(w sink, gone spans) error {
	for _, s := range gone {
		if err := w.DeleteRange(s.from, s.to); err != nil {
			return err
		}
	}
	return nil
}

// writeEntries writes those in [from, to), where a nil bound is open.
func writeEntries(w sink, c change, from, to []byte) (err error) {
	var key []byte
	for local, value := range c.layers.entries(from) {
		if !below(local, to) {
			break
		}
		key = dataKey(key[:0], c.number, local)
		if value != nil {
			err = w.Set(key, value)
		} else {
			err = w.Delete(key)
		}
		if err != nil {
			break
		}
	}
	return err
}

// writeHeaders writes in key order if changes are sorted by number.
func writeHeaders(w sink, changes []change) error {
	for _, c := range changes {
		if err := w.Set(catalogKey(kindHeader, c.number), c.encode()); err != nil {
			return err
		}
	}
	for _, c := range changes {
		if err := w.Merge(catalogKey(kindTally, c.number), tallyOne); err != nil {
			return err
		}
	}
	return nil
}

// table writes the contents of one sorted table.
type table func(sink) error

// tablesOf splits a change. Its account and its expired ranges get tables of their own where they
// lie before the rest, so that new data in time order overlaps nothing and is never rewritten.
func tablesOf(c change, gone spans) (tables []table) {
	first, rest := c.layers.firstFrom(nil), c.layers.firstFrom(afterAccount)
	accountDeleted := len(gone) > 0 && bytes.Compare(gone[0].from, dataKey(nil, c.number, afterAccount)) < 0
	if (bytes.Equal(first, AccountKey) || bytes.Equal(first, OffsetIndexKey)) && rest != nil && !accountDeleted {
		tables, first = append(tables, func(w sink) error { return writeEntries(w, c, nil, afterAccount) }), rest
	}
	if n := len(gone); n > 0 && bytes.Compare(gone[n-1].to, dataKey(nil, c.number, first)) <= 0 {
		expired := gone
		tables, gone = append(tables, func(w sink) error { return writeSpans(w, expired) }), nil
	}
	return append(tables, func(w sink) error { return errors.Join(writeSpans(w, gone), writeEntries(w, c, first, nil)) })
}

// ingest commits changes as sorted tables, all at once.
//
// It cannot overtake a partition's earlier batch: that holds the same header key, so Pebble
// flushes it first.
func (d *disk) ingest(changes []change) error {
	if len(changes) == 0 {
		return nil
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.number, b.number) })
	tables := []table{func(w sink) error { return writeHeaders(w, changes) }}
	for _, c := range changes {
		gone, err := d.trim(c)
		if err != nil {
			return err
		}
		tables = append(tables, tablesOf(c, gone)...)
	}
	paths := make([]string, len(tables))
	for i, fill := range tables {
		paths[i] = d.fs.PathJoin(d.fs.dir, fmt.Sprintf("%s%d.sst", loadPrefix, d.loads.Add(1)))
		if err := d.writeTable(paths[i], fill); err != nil {
			return err
		}
	}
	defer d.grown.Store(true)
	return d.db.Ingest(context.Background(), paths)
}

func (d *disk) writeTable(path string, fill table) error {
	f, err := d.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(f), d.options.MakeWriterOptions(0, d.db.TableFormat()))
	return errors.Join(fill(w), w.Close())
}
