package query

import (
	"bytes"
	"container/heap"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Entry is a store's entry and its partition. Its bytes are the caller's.
type Entry struct {
	layout.Entry
	Partition int32
}

// Get reads a key in its home, the partition that Java's producer picks for hashed. If it is not
// there, the lowest other partition that has it answers, so it is absent only if all say so.
func (r *Router) Get(ctx context.Context, o Options, key, hashed []byte, asOf int64) (e Entry, found bool, err error) {
	q, pages := Request{Key: append([]byte{}, key...), AsOf: asOf}, map[int32]Page{}
	if q.Goals, o, err = r.pursue(ctx, o); err != nil {
		return e, false, err
	}
	look := func(ctx context.Context, partitions []int32) error {
		err := r.gather(ctx, o, q, partitions, pages)
		for _, p := range partitions {
			page, answered := pages[p]
			if !answered {
				break
			} else if found = len(page.Entries) > 0; found {
				e = Entry{page.Entries[0], p}
				return nil
			}
		}
		return err
	}
	err = r.persist(ctx, o, func(ctx context.Context) error {
		covered, count, err := r.partitions(o)
		if err != nil || len(covered) == 0 {
			return err
		}
		if home := record.PartitionFor(hashed, count); slices.Contains(covered, home) {
			err = look(ctx, []int32{home})
		}
		if err != nil || found || o.HomeOnly {
			return err
		}
		return look(ctx, covered)
	})
	return e, found, err
}

// Scan yields a range in the order of its cursors, and by partition where they are equal. An error
// is the last item. If hashed is not nil, the range is of one key, which hashes as that.
func (r *Router) Scan(ctx context.Context, o Options, span layout.Range, hashed []byte) iter.Seq2[Entry, error] {
	return r.scan(ctx, o, Request{Range: span}, hashed)
}

// Versions is Scan for the values that a key of a versioned store had from span.Since to span.Until.
func (r *Router) Versions(ctx context.Context, o Options, key []byte, span layout.Range) iter.Seq2[Entry, error] {
	span.From, span.To = append([]byte{}, key...), layout.Successor(key)
	return r.scan(ctx, o, Request{Range: span, Versions: true}, span.From)
}

func (r *Router) scan(ctx context.Context, o Options, first Request, hashed []byte) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		goals, rest, err := r.pursue(ctx, o)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		q, pages := first, map[int32]Page{}
		q.Goals = goals
		var covered []int32
		err = r.persist(ctx, rest, func(ctx context.Context) (err error) {
			var count int32
			if covered, count, err = r.partitions(o); err != nil || len(covered) == 0 {
				return err
			}
			if o.HomeOnly && hashed != nil {
				covered = slices.DeleteFunc(covered, func(p int32) bool { return p != record.PartitionFor(hashed, count) })
			}
			// The first pages are small, as many a scan is abandoned early.
			q.Entries, q.Bytes = maxPageEntries/8, maxBytes/max(1, len(covered))
			return r.gather(ctx, o, q, covered, pages)
		})
		m := &merge{reverse: q.Range.Reverse}
		for _, p := range covered {
			if len(pages[p].Entries) > 0 {
				m.pages = append(m.pages, pages[p])
			}
		}
		heap.Init(m)
		for q.Entries = maxPageEntries; err == nil && m.Len() > 0; {
			if err = ctx.Err(); err != nil {
				err = fmt.Errorf("querying store %q: %w", o.Store, err)
				break
			}
			page := &m.pages[0]
			e := Entry{page.Entries[0], page.Partition}
			if !yield(e, nil) {
				return
			}
			if page.Entries = page.Entries[1:]; len(page.Entries) == 0 && page.More {
				q.Range.After = e.Cursor
				clear(pages)
				err = r.persist(ctx, o, func(ctx context.Context) error { return r.gather(ctx, o, q, []int32{e.Partition}, pages) })
				*page = pages[e.Partition]
			}
			if len(page.Entries) == 0 {
				heap.Pop(m)
			} else {
				heap.Fix(m, 0)
			}
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// merge is a heap of pages, ordered by their first entries.
type merge struct {
	pages   []Page
	reverse bool
}

func (m *merge) Len() int      { return len(m.pages) }
func (m *merge) Swap(i, j int) { m.pages[i], m.pages[j] = m.pages[j], m.pages[i] }
func (m *merge) Push(x any)    { m.pages = append(m.pages, x.(Page)) }

func (m *merge) Pop() any {
	m.pages = m.pages[:len(m.pages)-1]
	return nil
}

func (m *merge) Less(i, j int) bool {
	a, b := &m.pages[i], &m.pages[j]
	if m.reverse {
		a, b = b, a
	}
	order := bytes.Compare(a.Entries[0].Cursor, b.Entries[0].Cursor)
	return order < 0 || (order == 0 && a.Partition < b.Partition)
}
