package rescale

import (
	"bytes"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// final is how far one task had passed on a window store's final results. The new tasks start from the
// one that was furthest behind, so the windows that others had passed on must be marked.
type final struct {
	windows *layout.Windows // nil if none is out
	// due is the lowest position that has results to come. If a release had paused there, cursor is the
	// hash of the next one's key, and next that key once it has been seen.
	due, cursor int64
	next        []byte
}

func (f *final) start(store *graph.StoreOutline, entries map[string]int64) {
	if mark, ok := entries[store.Name]; ok && store.Windows != nil {
		shape := *store.Windows
		f.windows, f.due, f.cursor = &layout.Windows{Shape: shape}, shape.Closed(window.Add(mark, shape.CloseLag()))+1, entry(entries, store.Name+"#")
	}
}

// see is told of each key before out is asked.
func (f *final) see(key []byte) {
	if f.windows != nil && f.cursor >= 0 && f.position(key) == f.due && operator.FinalCursor(key) == f.cursor {
		f.next = bytes.Clone(key)
	}
}

func (f *final) position(key []byte) int64 {
	if len(key) < f.windows.Shape.KeyBytes() {
		return f.due + 1
	}
	return f.windows.Shape.Position(key)
}

// out reports whether a window's result had been passed on.
func (f *final) out(key []byte) bool {
	return f.windows != nil && (f.position(key) < f.due || f.position(key) == f.due && f.next != nil && f.windows.Before(key, f.next))
}
