package savepoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// A file ends with the record that takes it past this size, before compression. A restore may merge the
// partitions of waiting records, and so has a file of each in hand: those share waitingBytes.
const changelogFileBytes, waitingFileBytes, waitingBytes = 4 << 20, 512 << 10, 16 << 20

// log is a partition whose records are being saved.
type log struct {
	record.TopicPartition
	id      [16]byte
	configs lineage.Configs
	// inputs are those of a changelog's task. optional is set for a topic that the app does not own.
	changelog, optional bool
	inputs              []string
	// table is set for a routed topic whose processed records are a store's rows.
	table     bool
	processed int64

	// files have all records before next, from the first's on. start is where the log was last seen to begin.
	files       []span
	start, next int64
	began       time.Time
}

// span is a file, with the offset from which it has all records.
type span struct {
	File
	from int64
}

// stamp returns that of the last commit of a changelog's task.
func (l *log) stamp(c *cut) lineage.Stamp {
	own := commit.Offsets{}
	for _, topic := range l.inputs {
		if last, ok := c.commits[at(topic, l.Partition)]; ok {
			own[at(topic, l.Partition)] = last
		}
	}
	return commit.TaskStamp(own)
}

// firstNeeded returns the offset of the first record that waits at the cut, or of a changelog's first.
func (l *log) firstNeeded(c *cut) int64 {
	if last, ok := c.commits[l.TopicPartition]; ok && !l.changelog && !commit.StampOf(last).Remade(l.Topic, l.id) {
		return last.Offset
	}
	return l.start
}

// bringUp makes the log's files those of the cut, and reports whether records had gone before they were read.
func (s *saver) bringUp(ctx context.Context, l *log, c *cut) (gap bool, err error) {
	switch from := l.firstNeeded(c); {
	case l.table:
		s.remove(ctx, l, len(l.files))
		if l.files, _, err = s.copy(ctx, l, l.start, from); err != nil {
			return false, err
		}
		l.next, l.processed = from, 0
		for _, f := range l.files {
			l.processed += f.Records
		}
	case !l.changelog:
		if from < l.start {
			return false, fmt.Errorf("the records of %s from offset %d to %d were deleted before they were processed: to go on without them, run `freshet reset --keep-state`",
				l.TopicPartition, from, l.start-1)
		}
		// What was copied for an earlier cut stays, but for the files that the app has begun to consume.
		for len(l.files) > 0 && l.files[0].from < from {
			s.remove(ctx, l, 1)
		}
		if len(l.files) == 0 {
			l.next = from
		} else {
			var head []span
			if head, gap, err = s.copy(ctx, l, from, l.files[0].from); err != nil {
				return false, err
			}
			l.files = slices.Concat(head, l.files)
		}
	}
	end := c.ends[l.TopicPartition]
	tail, later, err := s.copy(ctx, l, l.next, end)
	l.files, l.next = append(l.files, tail...), max(l.next, end)
	return gap || later, err
}

// remove gives up a log's first n files.
func (s *saver) remove(ctx context.Context, l *log, n int) {
	for _, f := range l.files[:n] {
		_ = s.place.Remove(ctx, f.Name) // No index will name it.
	}
	l.files = l.files[n:]
}

// copy writes the records from one offset to before another. It passes over those that are gone, and says so.
func (s *saver) copy(ctx context.Context, l *log, from, end int64) (files []span, gap bool, err error) {
	w := &fileWriter{saver: s, from: from, limit: min(waitingFileBytes, waitingBytes/int(s.topics[l.Topic].Partitions))}
	if l.changelog {
		w.limit = changelogFileBytes
	}
	if l.began.IsZero() {
		l.began = time.Now()
	}
	for from < end && err == nil {
		var failure error
		err = s.consumer.Read(ctx, fetch.Subscription{TopicPartition: l.TopicPartition, TopicID: l.id, Offset: from}, func(d fetch.Delivery) bool {
			if l.changelog && d.Removed >= 0 && d.Removed < end {
				gap, failure = true, l.checkTombstones()
			}
			if failure == nil && d.Chunk != nil {
				failure = w.addAll(ctx, d.Chunk, end)
			}
			s.advance(min(d.Next, end) - from)
			from = d.Next
			return failure == nil && from < end
		})
		if err = cmp.Or(failure, err); !errors.Is(err, kerr.OffsetOutOfRange) {
			continue
		}
		starts, listing := s.Admin.Offsets(ctx, admin.Start, []record.TopicPartition{l.TopicPartition})
		if start := starts[l.TopicPartition]; listing == nil && start > from {
			s.advance(min(start, end) - from)
			err = w.flush(ctx, start)
			l.start, from, gap = start, start, true
		}
	}
	if err == nil {
		err = w.flush(ctx, end)
	}
	if err != nil {
		return nil, false, fmt.Errorf("saving %s: %w", l.TopicPartition, err)
	}
	return w.files, gap, nil
}

// checkTombstones fails if compaction may have removed the delete of a row that has been copied.
func (l *log) checkTombstones() error {
	if life := l.configs.TombstoneLife(); time.Since(l.began).Milliseconds() > life {
		return fmt.Errorf("it has taken longer than the topic's delete.retention.ms=%d, so compaction may have dropped deletes: raise topic.delete.retention.ms", life)
	}
	return nil
}

func (s *saver) advance(offsets int64) {
	if offsets > 0 {
		s.moved()
		s.Progress("saving", s.done.Add(offsets), s.total.Load())
	}
}

// fileWriter cuts a run of a log's records into files.
type fileWriter struct {
	*saver
	limit int
	files []span
	// These are of the next file.
	from, records int64
	data, packed  []byte
}

func (w *fileWriter) addAll(ctx context.Context, chunk record.Chunk, end int64) error {
	for r := new(record.Record); ; {
		if ok, err := chunk.Next(r); !ok || r.Offset >= end {
			return err
		}
		if w.data, w.records = appendRecord(w.data, r), w.records+1; len(w.data) < w.limit {
			continue
		}
		if err := w.flush(ctx, r.Offset+1); err != nil {
			return err
		}
	}
}

// flush ends the file, if it has any record. The next has those from an offset on.
func (w *fileWriter) flush(ctx context.Context, next int64) error {
	if w.records > 0 {
		w.packed = compressor().EncodeAll(w.data, w.packed[:0])
		f := File{Name: w.nameOf(w.numbers.Add(1)), Records: w.records, Bytes: int64(len(w.packed)), SHA256: checksum(w.packed)}
		if err := w.place.Put(ctx, f.Name, w.packed); err != nil {
			return fmt.Errorf("writing %s in %s: %w", f.Name, w.place, err)
		}
		w.moved()
		w.files = append(w.files, span{f, w.from})
	}
	w.from, w.records, w.data = next, 0, w.data[:0]
	return nil
}
