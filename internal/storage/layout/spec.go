// Package layout says how each kind of store lies in local state and in its changelog.
package layout

import (
	"context"
	"iter"
	"math"

	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// Latest is the time of a read that asks for the newest version.
const Latest = math.MaxInt64

// Forwarded is Latest without the changes that a cache has yet to pass on.
const Forwarded = Latest - 1

// Spec describes a store. Each task of the sub-topology that uses it holds one partition.
type Spec struct {
	Name string
	// Kind says how the bytes are to be read, with any size that shapes them, such as
	// "key-value" or "window(size=10s)". A store cannot be reopened under another kind.
	Kind string
	// KeyType and ValueType are the Go types, for descriptions.
	KeyType, ValueType string
	Schemas            Schemas
	// KeyWindows has the size of each window that ends a key, from the last, or 0 if it is not known.
	KeyWindows []int
	// Migration, if set, converts the values of an earlier type.
	Migration *Migration
	// Sides, for a store that has the values of a join's two stores, are those: the right, then the left.
	Sides []*Spec
	// Node is the number of the first node that uses it.
	Node int
	// NewFormat makes the layout for one partition, on one goroutine.
	NewFormat func() Format

	InMemory, NoChangelog, NoCache bool
	// Timed is set if its entries expire, or are released, by event time.
	Timed bool
	// SourceTopic, if set, is an input topic that serves as the changelog and is never written.
	SourceTopic string
	// NewSourceLayout makes what restores a task's store from its SourceTopic, whose records must be
	// decoded. Its failures are for the error policy.
	NewSourceLayout func(ctx context.Context) state.Layout
	// Table is set for a store that has the rows of one input topic, and no others.
	Table Table
	// Retention, if positive, is how long entries are needed, in milliseconds of event time. The
	// changelog is then purged up to a [Floor].
	Retention int64
	// History is how long a versioned store keeps replaced versions, in milliseconds of event time.
	History int64
	// TTL, if positive, is how long a row lives, in milliseconds. See SetTTL.
	TTL int64
	// TopicDefaults are changelog settings that topic.* overrides; TopicConfig overrides both.
	TopicDefaults, TopicConfig map[string]string
}

// Table says where a store's rows come from.
type Table struct {
	Topic string
	// NewKeys makes a spelling for one goroutine. The store's serdes are told the name changelog.
	NewKeys func(ctx context.Context, changelog string) KeySpelling
}

// KeySpelling gives the bytes under which a store keeps a record's key. They are valid until the next call.
type KeySpelling func(key []byte, headers []serde.Header) ([]byte, error)

// Schemas describe the bytes of the user's types in a store or an internal topic, as package schema
// does. ID is for a second part that identifies an entry.
type Schemas struct{ Key, ID, Value string }

// Changelog returns the topic that backs the store. Its serdes are told this name even if the
// store has no changelog.
func (s *Spec) Changelog(applicationID string) string {
	if s.SourceTopic != "" {
		return s.SourceTopic
	}
	return applicationID + "-" + s.Name + "-changelog"
}

// Logged reports whether the app writes a changelog for the store.
func (s *Spec) Logged() bool { return !s.NoChangelog && s.SourceTopic == "" }

// Format lays one kind of store out, locally and in its changelog. A key here is what the store's
// key serde writes: for a windowed store, the key and its window as in an output topic.
// Whatever a reader needs, such as the expiry clock, is kept in the partition, so that a format
// made for a snapshot gives the same answers.
type Format interface {
	state.Layout
	// Get reads one entry. Only versioned stores look at asOf. The value is valid until the next
	// call on r.
	Get(r state.Reader, key []byte, asOf int64) (value []byte, time int64, ok bool)
	// Put writes and logs an entry; a nil value deletes it. It reports false if the entry was too
	// old to be stored.
	Put(p *state.Partition, key, value []byte, time int64) bool
	// Scan yields the entries in a range, in the order of their cursors.
	Scan(r state.Reader, q Range) iter.Seq[Entry]
}

// Range selects entries.
type Range struct {
	// From is the first key and To the first that is left out; nil is open. In a windowed store
	// they bound the key without its window.
	From, To []byte
	// Since and Until, both inclusive, select in a windowed store the windows that start between
	// them, or the sessions that overlap them.
	Since, Until int64
	Reverse      bool
	// After resumes a scan past the entry with this cursor.
	After []byte
}

// All selects every entry.
func All() Range { return Range{Since: math.MinInt64, Until: math.MaxInt64} }

// Entry is one step of a scan. Its slices are valid for that step.
type Entry struct {
	Key, Value []byte
	Time       int64
	// Cursor orders the entries of a store, also across its partitions.
	Cursor []byte
	// Until, for a version that has been replaced, is the time of the next.
	Until int64 `json:",omitempty"`
}

// Successor returns the first key after key.
func Successor(key []byte) []byte { return append(key[:len(key):len(key)], 0) }

// PrefixEnd returns the first key after all that start with prefix, or nil if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return append(prefix[:i:i], prefix[i]+1)
		}
	}
	return nil
}

// WindowedKeys is a key serde whose bytes are an inner key followed by a window.
type WindowedKeys interface {
	SplitKey(key []byte) (inner []byte, start, end int64)
}
