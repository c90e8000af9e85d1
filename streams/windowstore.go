package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// NewWindowStore describes a store for processors that has a value for each key and window start.
// A window expires once it starts a whole retention before the latest that was written: it can then
// be neither read nor written, and its disk is freed. A key's End is ignored, and reads as its start
// plus size.
//
// Scans are ordered by key, then start. Range takes the windows that start from its first key's
// start to its last key's, and Prefix ignores times. It takes the options of [NewStore], and has no cache.
func NewWindowStore[K, V any](name string, key serde.Serde[K], value serde.Serde[V], size, retention time.Duration, opts ...Option) Store[Windowed[K], V] {
	windows := Tumbling(size, 0)
	return Store[Windowed[K], V]{plain: newWindowStore(newCall("NewWindowStore", opts), name, windowStoreTypes(key, value, windows), windows, size, retention)}
}

// NewSessionStore is [NewWindowStore] for windows with any start and end, which expire by their
// end. Scans are ordered by key, then end, then start. Range takes the sessions that overlap the time
// from its first key's start to its last key's start.
func NewSessionStore[K, V any](name string, key serde.Serde[K], value serde.Serde[V], retention time.Duration, opts ...Option) Store[Windowed[K], V] {
	windows := Windows{shape: window.Shape{Kind: window.Session}}
	return Store[Windowed[K], V]{plain: newWindowStore(newCall("NewSessionStore", opts), name, windowStoreTypes(key, value, windows), windows, time.Millisecond, retention)}
}

func windowStoreTypes[K, V any](key serde.Serde[K], value serde.Serde[V], w Windows) store.Types {
	var windowed serde.Serde[Windowed[K]]
	if key != nil {
		windowed = WindowedSerde(key, w)
	}
	return storeTypes(windowed, value)
}

func newWindowStore(c *call, name string, types store.Types, w Windows, least, retention time.Duration) *handle {
	for _, err := range []error{w.err, checkWindowSpan("the retention", retention, least)} {
		if err != nil {
			c.fail("%w", err)
		}
	}
	spec := layout.Window(name, w.shape, retention.Milliseconds())
	spec.NoCache = true // A cache would show windows that have expired.
	return newStore(c, spec, types)
}
