// Package query reads a store's committed bytes, wherever its partitions are.
//
// A [Router] finds each partition's holder, asks it for a page, and merges the pages. Nothing is
// kept between requests: a scan resumes by cursor, so it can go on at a partition's next owner.
// The package has no transport of its own.
package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

var (
	// ErrUnavailable marks a failure that passes by itself, such as a rebalance or a restore.
	ErrUnavailable = errors.New("the store is unavailable for now")
	// ErrStopped refuses a query of an app that has run.
	ErrStopped = errors.New("the app has stopped, and its stores are closed")
)

// Unavailable returns an [ErrUnavailable] with its reason.
func Unavailable(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrUnavailable, fmt.Errorf(format, args...))
}

// A page ends at either limit, but has an entry if there is one, however large.
const (
	maxPageEntries = 512
	// maxBytes bounds the pages of one answer together, and those that one scan holds.
	maxBytes = 4 << 20
)

// Instance is the running app that a router belongs to.
type Instance interface {
	// Layout says where a store's partitions are, as of the last rebalance.
	Layout(store string) ([]Placement, error)
	// Snapshot opens a partition that is active here or, if stale, a copy that is nearly up to date.
	Snapshot(store string, partition int32, stale bool) (state.Snapshot, layout.Format, error)
	// Hops traces a topic's records to a store, and counts the partitions of it that tasks read.
	Hops(topic, store string) ([]graph.Hop, int32, error)
	// Missed says which of the goals that concern a partition it has yet to show, or gives "".
	Missed(store string, partition int32, goals []Goal) (string, error)
}

// Placement is who holds one partition. Owner is nil while it is being handed over.
type Placement struct {
	Owner    *Holder
	Standbys []Holder
}

// Holder is an instance. Endpoint is its application.server, if it has one.
type Holder struct {
	Self     bool
	Endpoint string
}

// Transport has the instance at an endpoint answer a request. Failures that may pass are
// [ErrUnavailable].
type Transport func(ctx context.Context, endpoint string, r *Request) ([]Page, error)

// Request asks an instance for a page of each of some partitions. Nil and empty slices differ.
type Request struct {
	App        string  `json:"app"`
	Store      string  `json:"store"`
	Partitions []int32 `json:"partitions"`
	Stale      bool    `json:"stale"`
	// Key, unless nil, asks for that entry as of a time, and not for a range.
	Key  []byte `json:"key"`
	AsOf int64  `json:"asOf"`
	// Versions asks for the values that the key Range.From had from Range.Since to Range.Until.
	Versions bool `json:"versions,omitempty"`
	// Goals must have been reached by each partition that they concern.
	Goals []Goal `json:"goals,omitempty"`

	Range   layout.Range `json:"range"`
	Entries int          `json:"entries"`
	Bytes   int          `json:"bytes"`
}

// Page is one partition's answer.
type Page struct {
	Partition int32          `json:"partition"`
	Entries   []layout.Entry `json:"entries"`
	More      bool           `json:"more"`
	// Unavailable, if set, says why there is no answer yet.
	Unavailable string `json:"unavailable,omitempty"`
	// Behind, if set, says which goal the partition has yet to reach.
	Behind string `json:"behind,omitempty"`
	// Heeded says that the instance knows of Versions and Goals. An earlier release ignores them.
	Heeded bool `json:"heeded,omitempty"`
}

// Answer reads this instance's partitions, in the order asked. It leaves out the last ones if the
// answer grows too large.
func (r *Router) Answer(ctx context.Context, q *Request) ([]Page, error) {
	if q.App != r.app {
		return nil, Unavailable("the instance belongs to the app %q", r.app)
	}
	var pages []Page
	for room := maxBytes; len(pages) < len(q.Partitions) && room > 0; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		page := Page{Partition: q.Partitions[len(pages)], Heeded: q.Versions || len(q.Goals) > 0}
		size, err := r.read(q, &page)
		if errors.Is(err, ErrUnavailable) {
			page = Page{Partition: page.Partition, Unavailable: Reason(err)}
		} else if err != nil {
			return nil, err
		}
		pages, room = append(pages, page), room-size
	}
	return pages, nil
}

func (r *Router) read(q *Request, page *Page) (size int, err error) {
	// The goals come first, so that the snapshot is no older than what was checked.
	if len(q.Goals) > 0 {
		if page.Behind, err = r.instance.Missed(q.Store, page.Partition, q.Goals); err != nil || page.Behind != "" {
			return 0, err
		}
	}
	snapshot, format, err := r.instance.Snapshot(q.Store, page.Partition, q.Stale)
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()
	keep := func(e layout.Entry) {
		size += len(e.Key) + len(e.Value) + len(e.Cursor)
		page.Entries = append(page.Entries, layout.Entry{
			Key: append([]byte{}, e.Key...), Value: append([]byte{}, e.Value...), Time: e.Time, Until: e.Until, Cursor: append([]byte{}, e.Cursor...),
		})
	}
	if q.Key != nil {
		if value, time, ok := format.Get(snapshot, q.Key, q.AsOf); ok {
			keep(layout.Entry{Key: q.Key, Value: value, Time: time})
		}
	} else if q.Range.To == nil || bytes.Compare(q.Range.From, q.Range.To) < 0 {
		scan := format.Scan(snapshot, q.Range)
		if versions, ok := format.(*layout.Versions); ok && q.Versions {
			scan = versions.History(snapshot, q.Range.From, q.Range)
		}
		for e := range scan {
			n := len(page.Entries)
			if page.More = n > 0 && (n >= min(q.Entries, maxPageEntries) || size >= min(q.Bytes, maxBytes)); page.More {
				break
			}
			keep(e)
		}
	}
	if slices.ContainsFunc(page.Entries, func(e layout.Entry) bool { return layout.IsOld(e.Value) }) {
		return 0, Unavailable("its values are being migrated")
	}
	// The app rebuilds damaged state, and closed state is about to be another instance's.
	if err = snapshot.Err(); errors.Is(err, state.ErrClosed) || errors.Is(err, state.ErrDamaged) {
		err = Unavailable("%w", err)
	}
	return size, err
}
