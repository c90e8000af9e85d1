package offline

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Store is how one store is read and written.
type Store struct {
	upgrade.Store
	// Topic is what it is restored from. It is empty if there is no changelog.
	Topic string
	// Keys is for a key without its window.
	Keys, Values *schema.Codec
	// Owners is set if the rows have keys of an operator's making. It is for the keys that they belong to.
	Owners *schema.Codec
	// Windows is set if each key ends with a window.
	Windows *window.Shape
	// Raw is set for an operator's own store, whose rows are its changelog's records as they are.
	Raw bool

	detail manifest.Detail
	tasks
	// spec is nil for a kind that this release does not know.
	spec    *layout.Spec
	version layout.Version
	// keyed is set if a row's key is that of the records which it belongs with.
	keyed bool
	// newRows makes the layout of a store that is filled from an input, if the app's code is at hand.
	newRows func(context.Context) state.Layout
}

// forever stands for a retention that has not been recorded.
const forever = 1 << 60

// operatorKinds has the stores that operators keep for themselves, by the start of their kind, and
// says which parts of their records are written by a user's serde alone.
var operatorKinds = map[string]struct {
	spec         func(name string) *layout.Spec
	keys, values bool
}{
	"timers":                 {func(name string) *layout.Spec { return layout.Timers(name, false) }, true, true},
	"suppress":               {layout.Suppress, true, false},
	layout.DeduplicateKind:   {layout.KeyValue, false, true},
	layout.JoinWindowKind:    {func(name string) *layout.Spec { return layout.JoinWindow(name, forever, 0) }, false, true},
	layout.UnmatchedKind:     {spec: layout.Unmatched},
	layout.GraceBufferKind:   {spec: layout.GraceBuffer},
	layout.SubscriptionsKind: {spec: layout.Subscriptions},
	layout.SortBufferKind:    {spec: layout.SortBuffer},
	layout.MembersKind:       {layout.KeyValue, false, true},
	"pattern":                {spec: func(name string) *layout.Spec { return layout.Pattern(name, "") }},
}

func (a *App) newStore(described upgrade.Store, detail manifest.Detail, migrations layout.Histories) *Store {
	s := &Store{Store: described, detail: detail, keyed: true, Windows: shapeOf(described.Kind)}
	keys, values, retention := cmp.Or(s.Schemas.Key, detail.Key), cmp.Or(s.Schemas.Value, detail.Value), cmp.Or(detail.Retention, forever)
	if s.Topic = cmp.Or(s.Global, strings.TrimPrefix(s.Changelog, "changelog "), a.ID+"-"+s.Name+"-changelog"); s.Changelog == upgrade.NoChangelog {
		s.Topic = ""
	}
	windowsInKey := strings.Count(s.Key, "streams.Windowed[")
	switch {
	case s.Windows != nil:
		s.spec, windowsInKey = layout.Window(s.Name, *s.Windows, retention), windowsInKey-1
	case s.Kind == layout.VersionedKind:
		s.spec = layout.Versioned(s.Name, retention)
	case s.Kind == layout.KeyValue("").Kind:
		s.spec = layout.KeyValue(s.Name)
	default:
		name, _, _ := strings.Cut(s.Kind, "(")
		kind := operatorKinds[name]
		if s.Raw, s.keyed = true, kind.keys; kind.spec != nil {
			s.spec = kind.spec(s.Name)
		}
		if !kind.values {
			values = ""
		}
	}
	if s.Windows != nil {
		s.outline.Suffix = s.Windows.KeyBytes()
	}
	if m := a.Manifest; m != nil {
		s.locate(a, m.Outline, m.Routings)
	}
	// A description leaves out the window of a key.
	if windowsInKey > 0 {
		keys = ""
	}
	if !s.keyed {
		s.Owners, keys = a.ownersOf(s, keys), ""
	}
	s.Keys, s.Values = schema.NewCodec(keys, schema.Key), schema.NewCodec(values, schema.Value)
	if !s.Raw {
		s.spec.Migration = &layout.Migration{Name: migrations[s.Name].Last()}
		s.version = migrations.Version(s.spec)
	}
	return s
}

// ownersOf returns [Store.Owners] for a store with that description of its keys, or nil for an unknown kind.
func (a *App) ownersOf(s *Store, keys string) *schema.Codec {
	switch s.Kind {
	case layout.MembersKind, layout.SubscriptionsKind: // Only the topic that they are filled from describes their keys.
		if keys = ""; s.outline.Input == "" || s.outline.Suffix > 0 {
			break
		}
		topic := upgrade.InternalPrefix + strings.TrimPrefix(s.outline.Input, a.ID+"-")
		if d, err := upgrade.Parse(a.Manifest.Topology); err == nil && d.Topics[topic] != nil {
			keys = d.Topics[topic].Key
		}
	default:
		if layout.RowKeyOf(s.Kind, nil) == nil {
			return nil
		}
	}
	return schema.NewCodec(keys, schema.Key)
}

// TimedByEnd reports whether the store has an aggregation's sessions. The time of one is its end,
// and that of its row only says which record came last.
func (s *Store) TimedByEnd() bool {
	return s.Windows != nil && s.Windows.Kind == window.Session && s.outline.Name != "" && !s.outline.Processor
}

// shapeOf returns as much of a window store's shape as its bytes depend on, or nil for another kind.
func shapeOf(kind string) *window.Shape {
	text, sized := strings.CutPrefix(kind, "window(size=")
	size, err := time.ParseDuration(strings.TrimSuffix(text, ")"))
	switch session := (window.Shape{Kind: window.Session}); {
	case sized && err == nil:
		return &window.Shape{Kind: window.Hopping, Size: size.Milliseconds(), Advance: size.Milliseconds()}
	case strings.HasPrefix(kind, "window("):
		return &window.Shape{Kind: window.Custom}
	case kind == session.String():
		return &session
	}
	return nil
}

// logged reports whether the store has a changelog of its own.
func (s *Store) logged() bool { return s.Global == "" && s.Changelog == "" }

// Readable says why the store's rows cannot be had from its topic, or gives nil.
func (s *Store) Readable() error {
	switch {
	case s.Topic == "":
		return fmt.Errorf("the store %s has no changelog, so only its instances have its rows: query a running one", s.Name)
	case s.Global != "" && !s.detail.Table && s.newRows == nil:
		return fmt.Errorf("the app's own code fills the global store %s from the topic %s: read it with streams.LoadStore", s.Name, s.Topic)
	}
	return nil
}

// Writable says why the store cannot be written, or gives nil.
func (s *Store) Writable() error {
	switch {
	case s.Topic != "" && !s.logged():
		return fmt.Errorf("the store %s is restored from the input %s, and has no changelog of its own: write to that topic", s.Name, cmp.Or(s.outline.Input, s.Topic))
	case s.spec == nil:
		return fmt.Errorf("the store %s is of the kind %q, which only a later release can write", s.Name, s.Kind)
	}
	return s.Readable()
}

// Inner returns a key without its window.
func (s *Store) Inner(key []byte) []byte {
	if s.Windows == nil {
		return key
	}
	return key[:max(0, len(key)-s.Windows.KeyBytes())]
}

// hashed returns the part of a row's key that decides its partition.
func (s *Store) hashed(key []byte) []byte { return key[:max(0, len(key)-s.outline.Suffix)] }

// loggedKey returns the row's key in a changelog record's.
func (s *Store) loggedKey(r *record.Record) []byte {
	if s.Windows == nil {
		return r.Key
	}
	return layout.RowKeyOf(s.Kind, s.Windows)(r)
}
