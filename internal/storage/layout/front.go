package layout

import (
	"bytes"
	"iter"
	"slices"

	"github.com/freshet-go/freshet/internal/storage/state"
)

// maxEarly bounds the keys that a front lists.
const maxEarly = 256

// front finds the first keys of an index that is emptied from its start. A scan pays for each deleted
// key that it passes, so it starts past them all, and the keys that are added before there are listed.
// The zero front knows nothing, and scans the whole index.
type front struct {
	// rest is where a scan starts. With ended, there is nothing for one to find.
	rest  []byte
	ended bool
	// restGone says that the key rest has been removed.
	restGone bool
	early    [][]byte // in order
}

func (f *front) isEarly(key []byte) bool { return f.ended || bytes.Compare(key, f.rest) < 0 }

// added hears of each key that is written to the index.
func (f *front) added(key []byte) {
	if !f.isEarly(key) {
		return
	}
	if i, listed := slices.BinarySearchFunc(f.early, key, bytes.Compare); !listed {
		f.early = slices.Insert(f.early, i, bytes.Clone(key))
	}
	if len(f.early) > maxEarly {
		f.rest, f.ended = bytes.Clone(f.early[maxEarly/2]), false
		f.early = slices.Delete(f.early, maxEarly/2, len(f.early))
	}
}

// removed hears of each key that is deleted, or that need not be yielded again.
func (f *front) removed(key []byte) {
	if !f.isEarly(key) {
		f.restGone = f.restGone || bytes.Equal(key, f.rest)
	} else if i, listed := slices.BinarySearchFunc(f.early, key, bytes.Compare); listed {
		f.early = slices.Delete(f.early, i, i+1)
	}
}

// keys yields the index, whose keys start with area, in order. The loop may remove the key in hand, and add none.
func (f *front) keys(r state.Reader, area byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := 0; i < len(f.early); {
			listed := len(f.early)
			if !yield(f.early[i]) {
				return
			}
			if len(f.early) == listed {
				i++
			}
		}
		if f.ended {
			return
		}
		if len(f.rest) == 0 {
			f.rest = []byte{area}
		}
		allGone := true
		for key := range r.Scan(f.rest, []byte{area + 1}, false) {
			if allGone {
				f.rest, f.restGone = append(f.rest[:0], key...), false
			}
			if !yield(key) {
				return
			}
			allGone = allGone && f.restGone
		}
		f.ended = allGone
	}
}
