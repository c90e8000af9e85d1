package operator

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
)

const (
	// A witness remembers this many keys of one holder, and of all together.
	keysPerHolder = 4096
	keysInAll     = 4 * keysPerHolder
	// certainBits is how unlikely it must be that a holder's keys fit a partitioner by chance.
	certainBits = 40
	// several stands for the partition of a key that its holder has in more than one.
	several = -1
)

// witness remembers where a sample of keys was seen, by all of an instance's tasks. No one key's
// place is wrong in itself, as any partitioner will do if all topics share it. So it takes one key in
// two places, or two topics that each follow another known hash beyond doubt, to prove a fault.
type witness struct {
	partitions int32

	mu      sync.Mutex
	holders []*holder
	places  map[uint64][]place
}

// holder is a topic or a store.
type holder struct {
	name string
	// fit has the partitioners that explain all its keys. Of these, spread are in several partitions.
	fit          record.Partitioners
	keys, spread int
}

type place struct {
	holder    *holder
	partition int32
}

// broadcast reports whether the holder copies its keys to many partitions, where any other can meet them.
func (h *holder) broadcast() bool { return h.spread > 0 && 4*h.spread >= h.keys }

func (w *witness) holder(name string) *holder {
	i := slices.IndexFunc(w.holders, func(h *holder) bool { return h.name == name })
	if i < 0 {
		i, w.holders = len(w.holders), append(w.holders, &holder{name: name, fit: record.AllPartitioners})
	}
	return w.holders[i]
}

// note remembers a sighting. Equal keys have equal ids, whatever their bytes in their topics.
func (w *witness) note(s sighting, id []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	h, hash := w.holder(s.holder), xxhash.Sum64(id)
	if s.key != nil {
		h.fit &= record.PartitionersFor(s.key, s.partition, w.partitions)
	}
	places := w.places[hash]
	switch i := slices.IndexFunc(places, func(p place) bool { return p.holder == h }); {
	case i >= 0:
		if p := &places[i]; p.partition != s.partition && p.partition != several {
			p.partition = several
			h.spread++
		}
	case h.keys < keysPerHolder && (places != nil || len(w.places) < keysInAll):
		w.places[hash] = append(places, place{h, s.partition})
		h.keys++
	}
}

// fit returns the partitioners that explain all that was noted of a holder.
func (w *witness) fit(name string) record.Partitioners {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.holder(name).fit
}

// conflict describes the proof, if there is one, that a noted sighting's holder is placed unlike another.
func (w *witness) conflict(s sighting, id []byte) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	h, places := w.holder(s.holder), w.places[xxhash.Sum64(id)]
	fits := func(other *holder) string {
		return fmt.Sprintf("The keys of %s fit %s, and those of %s fit %s", h.name, h.fit, other.name, other.fit)
	}
	if !h.broadcast() && !slices.Contains(places, place{h, several}) {
		for _, p := range places {
			if p.holder != h && p.partition != s.partition && p.partition != several && !p.holder.broadcast() {
				return fmt.Sprintf("%s has a key that %s has in partition %d. %s", s, p.holder.name, p.partition, fits(p.holder))
			}
		}
	}
	if w.certain(h) {
		for _, other := range w.holders {
			if h.fit&other.fit == 0 && w.certain(other) {
				return "its inputs were written with different partitioners. " + fits(other)
			}
		}
	}
	return ""
}

func (w *witness) certain(h *holder) bool {
	return h.fit != 0 && float64(h.keys)*math.Log2(float64(w.partitions)) >= certainBits
}
