package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/testutil"
)

// observer reads what each node of a running app has given, and compares that with the model.
type observer struct {
	m       *model.Model
	app     *app
	d       *testutil.Driver
	readers []*testutil.OutputTopic[string, int64]
	written [][]model.Record
}

func newObserver(m *model.Model, a *app, d *testutil.Driver) *observer {
	o := &observer{m: m, app: a, d: d, written: make([][]model.Record, len(m.Nodes))}
	for id := range m.Nodes {
		o.readers = append(o.readers, testutil.Output(d, outputTopic(id)))
	}
	return o
}

// compareSoFar checks that no stream has a record which it must not have at the end.
func (o *observer) compareSoFar() (differences []string, err error) {
	for id, want := range o.m.Results {
		if want.Sort == model.Stream {
			if err := o.read(id); err != nil {
				return nil, err
			}
			_, extra := compare(want.Records, o.written[id])
			differences = append(differences, describe(id, "output", nil, extra)...)
		}
	}
	return differences, nil
}

func (o *observer) compareAll() (differences []string, err error) {
	for id, want := range o.m.Results {
		if o.m.Nodes[id].Op == "" || want.Sort == model.GlobalTable {
			continue
		}
		check := func(what string, got []model.Record) {
			missing, extra := compare(want.Records, got)
			differences = append(differences, describe(id, what, missing, extra)...)
		}
		stored, err := o.stored(id)
		if err == nil {
			err = o.read(id)
		}
		switch {
		case err != nil:
			return nil, err
		case want.Sort == model.Stream || want.Sort == model.Sums:
			check("output", append(stored, o.written[id]...))
		case o.app.parts[id].store != nil:
			check("store", stored)
			fallthrough
		default:
			check("table", lastRows(o.written[id], want.Versioned))
		}
	}
	return append(differences, o.compareDrops()...), nil
}

func (o *observer) compareDrops() []string {
	want, vary := o.m.Dropped()
	got := o.d.Dropped()
	delete(got, "unmatched") // The model does not count a join's misses, which show in its output.
	for _, counts := range []map[string]int64{want, got} {
		maps.DeleteFunc(counts, func(reason string, n int64) bool { return n == 0 || slices.Contains(vary, reason) })
	}
	if maps.Equal(want, got) {
		return nil
	}
	return []string{fmt.Sprintf("dropped %v, but the model drops %v", got, want)}
}

func (o *observer) read(id int) error {
	results, err := o.readers[id].Read()
	for _, r := range results {
		// The model leaves some times open, but one from the wall clock would close every window downstream.
		if r.Time.Equal(o.d.Now()) {
			return fmt.Errorf("n%d's output for %s has the wall clock's time", id, r.Key)
		}
		o.written[id] = append(o.written[id], model.Record{Key: r.Key, Value: r.Value, Null: r.NullValue, Time: r.Time.UnixMilli(), Header: headerText(r.Headers)})
	}
	return err
}

func (o *observer) stored(id int) (rows []model.Record, err error) {
	store := o.app.parts[id].store
	if store == nil {
		return nil, nil
	}
	entries, err := testutil.Entries(o.d, *store)
	for _, e := range entries {
		rows = append(rows, model.Record{Key: e.Key, Value: e.Value, Time: e.Time.UnixMilli()})
	}
	return rows, err
}

// lastRows applies a table's updates. A versioned table also passes on those that it has outdated.
func lastRows(updates []model.Record, versioned bool) (rows []model.Record) {
	last := map[string]model.Record{}
	for _, r := range updates {
		if !versioned || r.Time >= last[r.Key].Time {
			last[r.Key] = r
		}
	}
	for _, key := range slices.Sorted(maps.Keys(last)) {
		if !last[key].Null {
			rows = append(rows, last[key])
		}
	}
	return rows
}

func headers(text string) []serde.Header {
	if text == "" {
		return nil
	}
	return []serde.Header{{Key: text}}
}

func headerText(all []serde.Header) (text string) {
	for _, h := range all {
		text += h.Key
	}
	return text
}
