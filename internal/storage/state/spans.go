package state

import (
	"bytes"
	"slices"
	"sort"
)

// span is the keys in [from, to). A nil to is open.
type span struct{ from, to []byte }

// below reports whether key lies before the exclusive bound to.
func below(key, to []byte) bool { return to == nil || bytes.Compare(key, to) < 0 }

// spans is a sorted list of spans that neither overlap nor touch.
type spans []span

// covering returns the span that holds key, or nil.
func (ss spans) covering(key []byte) *span {
	i := sort.Search(len(ss), func(i int) bool { return below(key, ss[i].to) })
	if i < len(ss) && bytes.Compare(ss[i].from, key) <= 0 {
		return &ss[i]
	}
	return nil
}

func (ss spans) add(s span) spans {
	i := sort.Search(len(ss), func(i int) bool { return ss[i].to == nil || bytes.Compare(s.from, ss[i].to) <= 0 })
	j := i
	for ; j < len(ss) && (s.to == nil || bytes.Compare(ss[j].from, s.to) <= 0); j++ {
		if bytes.Compare(ss[j].from, s.from) < 0 {
			s.from = ss[j].from
		}
		if s.to != nil && below(s.to, ss[j].to) {
			s.to = ss[j].to
		}
	}
	return slices.Replace(ss, i, j, s)
}
