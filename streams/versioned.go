package streams

import (
	"fmt"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// Versioned makes a table keep its rows' earlier values for that much event time. A stream that joins
// it then sees each row as it was at the record's time, and joins of tables and [GroupTableBy] ignore
// an update that is older than its key's latest. An update older than the history is dropped as
// late. It applies to a table with a store and no windows, which then has no cache.
//
// The history survives compaction, since each version that is replaced is logged a second time. Versions that
// Java or release 6c079aa replaced have no such copy: compaction can remove them once they are older than the
// history plus a day by the brokers' clock. Java's changelog then keeps each key's last update, even if that
// was not its latest version. If you shorten the history, a restore drops the updates by those two that the
// shorter history would have refused.
func Versioned(history time.Duration) Option { return Option{"Versioned", history} }

// NewVersionedStore describes a store for processors that keeps earlier values as [Versioned] does,
// for [State.GetAsOf] and [State.PutAt]. Get and the scans see each key's latest value. It takes the
// options of [NewStore], and has no cache.
func NewVersionedStore[K, V any](name string, key serde.Serde[K], value serde.Serde[V], history time.Duration, opts ...Option) Store[K, V] {
	c := newCall("NewVersionedStore", opts)
	return Store[K, V]{plain: newStore(c, versionedSpec(c, name, history), storeTypes(key, value))}
}

func versionedSpec(c *call, name string, history time.Duration) *layout.Spec {
	if err := checkWindowSpan("the history", history, 0); err != nil {
		c.fail("%w", err)
	}
	spec := layout.Versioned(name, history.Milliseconds())
	// Java keeps its history by this setting alone.
	lag := history.Milliseconds() + (24 * time.Hour).Milliseconds()
	spec.TopicDefaults = map[string]string{"min.compaction.lag.ms": strconv.FormatInt(lag, 10)}
	return spec
}

// GetAsOf returns the version of a key that was current at a time, in a versioned store. Before the
// store's history, only a key's latest version can be found.
func (s *State[K, V]) GetAsOf(key K, at time.Time) (version Entry[K, V], found bool, err error) {
	s.key = key
	if version.Time, found, err = s.plain.getVersion(&s.key, at, &s.value); found {
		version.Key, version.Value = key, s.value
	}
	return version, found, err
}

func (s *taskStore) getVersion(k ref, at time.Time, into ref) (time.Time, bool, error) {
	if _, err := s.versions(); err != nil {
		return time.Time{}, false, err
	}
	since, found, err := s.get(k, at.UnixMilli(), into)
	if !found {
		return time.Time{}, false, err
	}
	return time.UnixMilli(since), true, err
}

// PutAt adds a version to a versioned store. It reports false if the time is before the store's
// history, which ends at the latest time written. Put and Delete count such a write as late.
func (s *State[K, V]) PutAt(key K, value V, at time.Time) (stored bool, err error) {
	s.key, s.value = key, value
	return s.plain.putVersion(&s.key, &s.value, at)
}

// DeleteAt is PutAt for a version that has no value.
func (s *State[K, V]) DeleteAt(key K, at time.Time) (stored bool, err error) {
	s.key = key
	return s.plain.putVersion(&s.key, nil, at)
}

func (s *taskStore) putVersion(k, v ref, at time.Time) (bool, error) {
	versions, err := s.versions()
	if err == nil && at.UnixMilli() < 0 {
		err = fmt.Errorf("a version's time is %s, but cannot be before 1970", time.UnixMilli(at.UnixMilli()).UTC())
	}
	if err == nil {
		err = s.put(k, v, at.UnixMilli())
	}
	return err == nil && !versions.Refused, err
}

func (s *taskStore) versions() (*layout.Versions, error) {
	versions, ok := s.rows.Format.(*layout.Versions)
	if !ok {
		return nil, fmt.Errorf("store %q has no versions: make it with NewVersionedStore, or give its table the option Versioned", s.rows.Part.ID().Store)
	}
	return versions, nil
}
