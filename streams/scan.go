package streams

import (
	"errors"
	"iter"
	"time"

	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Reverse makes a scan run from its last entry to its first.
func Reverse() Option { return Option{"Reverse", true} }

var errNullKey = errors.New("a store's key cannot be null")

// scanner reads each entry into the variables, which start as zero, and then yields.
type scanner func(k, v ref, at *time.Time, yield func(error) bool)

//go:noinline
func entries[K, V any](scan scanner) iter.Seq2[Entry[K, V], error] {
	return func(yield func(Entry[K, V], error) bool) {
		e := new(Entry[K, V])
		scan(&e.Key, &e.Value, &e.Time, func(err error) bool {
			more := yield(*e, err)
			*e = Entry[K, V]{}
			return more
		})
	}
}

// selection is what a scan covers, as encoded keys: everything (none), a prefix (one) or a range (two).
type selection struct {
	bounds [][]byte
	// windowed is set if the keys end with a window.
	windowed layout.WindowedKeys
	err      error
}

func selectKeys(keySerde any, encode func(ref) ([]byte, error), bounds []ref) (sel selection) {
	sel.windowed, _ = keySerde.(layout.WindowedKeys)
	for _, k := range bounds {
		key, err := encode(k)
		if err != nil {
			return selection{err: err}
		}
		sel.bounds = append(sel.bounds, append([]byte{}, key...))
	}
	return sel
}

// resolve gives the range to scan. Mistakes in opts are reported as made at site.
func (sel selection) resolve(format layout.Format, site string, opts []Option) (layout.Range, error) {
	r := layout.All()
	if sel.err != nil {
		return r, sel.err
	}
	switch len(sel.bounds) {
	case 1:
		r.From, _ = sel.split(0, 0)
		r.To = layout.PrefixEnd(r.From)
	case 2:
		if _, windows := format.(*layout.Windows); !windows {
			sel.windowed = nil // In any other store, a window is just the end of its key.
		}
		r.From, r.Since = sel.split(0, r.Since)
		r.To, r.Until = sel.split(1, r.Until)
		r.To = layout.Successor(r.To)
	}
	if len(opts) == 0 {
		return r, nil
	}
	c := &call{kind: "a scan", site: site, options: opts, used: make([]bool, len(opts))}
	r.Reverse = flag(c, "Reverse")
	return r, errors.Join(c.finish()...)
}

// split parts a bound into its key and its window's start, which is open if it has none.
func (sel selection) split(i int, open int64) (key []byte, start int64) {
	if sel.windowed == nil {
		return sel.bounds[i], open
	}
	if key, start, _ = sel.windowed.SplitKey(sel.bounds[i]); start == (time.Time{}).UnixMilli() {
		start = open
	}
	return key, start
}
