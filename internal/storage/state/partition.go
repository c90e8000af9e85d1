package state

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/freshet-go/freshet/serde"
)

var errTooMuch = fmt.Errorf("more than %d bytes were written between two commits; write less for each record", int64(maxPendingBytes))

// Partition is one partition of a store: a [Reader] over its committed, sealed and open writes.
// Only ID, Checkpoint and Committed may be called by others than its owner.
type Partition struct {
	db     *DB
	id     ID
	number uint32 // its key prefix on disk; 0 for a partition in memory
	view   atomic.Pointer[view]
	// spent is the last committed set of writes. Weak pointers let a busy partition reuse its
	// buffers, while an idle one holds none.
	spent atomic.Pointer[weak.Pointer[writes]]

	// The rest belongs to the owner.
	open      *writes  // nil until the first write after a seal
	layers    []*layer // the open writes, oldest first: a write during a scan starts a new layer
	spare     *layer   // for that purpose
	reusable  weak.Pointer[writes]
	expected  int // entries in the last sealed layer
	expired   spans
	filter    *filter // nil in memory
	rows      cachedRows
	point     cursor
	scanners  []*scanner // idle ones
	growth    growthWatch
	logged    bool
	logHeader []serde.Header // none or one
	err       error
}

// view is an immutable account of what lies beneath a partition's open writes.
type view struct {
	sealed   *Sealed // or nil
	deferred stack   // commits that the disk lacks
	// writing says that the disk may already have those, and sealed with them.
	writing       bool
	version       uint64 // changes with the data on disk or in tree
	written       uint64 // counts the writes to the disk since the partition was last empty
	checkpoint    Checkpoint
	hasCheckpoint bool
	last          []byte // no committed key is greater; nil if there are none
	tree          any    // a *tree with the committed data of a partition in memory, hidden as storage is
	treeBytes     int64
}

// ID returns the partition's name.
func (p *Partition) ID() ID { return p.id }

// InMemory reports whether the partition's data is lost at Close.
func (p *Partition) InMemory() bool { return p.number == 0 }

// Err returns the first error of any read or write. Writes that follow it cannot be committed.
func (p *Partition) Err() error { return p.err }

func (p *Partition) fail(err error) {
	if p.err == nil && err != nil {
		p.err = fmt.Errorf("%v: %w", p.id, err)
	}
}

// Checkpoint returns the position of the last commit, if there has been one.
func (p *Partition) Checkpoint() (Checkpoint, bool) {
	v := p.view.Load()
	return v.checkpoint, v.hasCheckpoint
}

// Get implements [Reader].
func (p *Partition) Get(key []byte) ([]byte, bool) {
	hash := hashKey(key)
	if p.filter != nil && !p.filter.mayHold(key, hash) {
		return nil, false
	}
	for _, l := range slices.Backward(p.layers) {
		if value, ok, decided := l.get(key, hash); decided {
			return value, ok
		}
	}
	v := p.view.Load()
	if l := v.sealed.layer(); l != nil {
		if value, ok, decided := l.get(key, hash); decided {
			return value, ok
		}
	}
	if v.last == nil || bytes.Compare(key, v.last) > 0 {
		return nil, false
	}
	if value, ok := p.rows.get(key, hash); ok {
		return value, true
	}
	value, ok := p.fetch(v, key, hash)
	if ok {
		p.rows.fetched(key, hash, value)
	}
	return value, ok
}

// fetch reads the committed data, past the row cache.
func (p *Partition) fetch(v *view, key []byte, hash uint64) ([]byte, bool) {
	if value, ok, decided := v.deferred.get(key, hash); decided {
		return value, ok
	}
	if value, ok := p.point.get(v, key); ok {
		return value, true
	}
	if p.fail(p.point.err()); p.filter != nil {
		p.fail(p.filter.missed(p.point, v))
	}
	return nil, false
}

// Put sets a key's value. It copies both; a nil value is stored as an empty one.
func (p *Partition) Put(key, value []byte) { p.put(key, nil, value) }

// put sets a key's value to prefix followed by value.
func (p *Partition) put(key, prefix, value []byte) {
	hash := hashKey(key)
	if p.filter != nil {
		p.filter.add(key, hash)
	}
	stored := p.writable().set(key, hash, len(prefix)+len(value))
	copy(stored[len(prefix):], value) // first, as value may be the old one that stored overwrites
	copy(stored, prefix)
	p.rows.countWrite()
}

// PutIndex adds a key that only scans look for, with an empty value. Get may miss it, since it takes
// no room in the key filter.
func (p *Partition) PutIndex(key []byte) { p.writable().set(key, hashKey(key), 0) }

// Delete removes a key.
func (p *Partition) Delete(key []byte) { p.writable().set(key, hashKey(key), -1) }

// DeleteRange removes the keys in [from, to), where a nil bound is open. Its cost does not depend
// on how many committed keys it removes.
func (p *Partition) DeleteRange(from, to []byte) {
	if !below(from, to) {
		return
	}
	if p.filter != nil {
		p.filter.expiring = true
	}
	p.writable().deleteRange(span{bytes.Clone(from), bytes.Clone(to)})
}

// writable returns the layer that takes writes now.
func (p *Partition) writable() *layer {
	if len(p.layers) == 1 && p.layers[0].scans == 0 && p.layers[0].arena.size < p.growth.layerAt {
		return p.layers[0]
	}
	p.begin()
	p.fold()
	p.noteGrowth()
	top := p.layers[len(p.layers)-1]
	if top.arena.size >= maxPendingBytes {
		p.fail(errTooMuch)
		top = newLayer(0) // nothing can be committed any more, so the write goes nowhere
	} else if top.scans > 0 {
		if top, p.spare = p.spare, nil; top == nil {
			top = newLayer(0)
		}
		top.reset()
		p.layers = append(p.layers, top)
	}
	return top
}

// fold merges the layers that scans no longer keep apart. It leaves their bytes as they are, since
// the arguments of the call in progress may point there.
func (p *Partition) fold() {
	for n := len(p.layers); n > 1 && p.layers[n-1].scans == 0 && p.layers[n-2].scans == 0; n-- {
		p.layers[n-2].absorb(p.layers[n-1])
		p.spare, p.layers[n-1] = p.layers[n-1], nil
		p.layers = p.layers[:n-1]
	}
}

func (p *Partition) begin() {
	if p.open != nil {
		return
	}
	if w := p.reusable.Value(); w != nil {
		if w.layer == nil {
			w.layer = newLayer(p.expected)
		} else {
			w.layer.reset()
		}
		w.log.reset()
		p.open = w
	} else {
		p.open = &writes{layer: newLayer(p.expected)}
	}
	p.reusable, p.growth = weak.Pointer[writes]{}, growthWatch{report: p.growth.report}
	p.layers = append(p.layers, p.open.layer)
}

// SetLogged says whether Log keeps records. At first it does not.
func (p *Partition) SetLogged(logged bool) { p.logged = logged }

// Logged reports whether Log keeps records, so that callers can skip building them.
func (p *Partition) Logged() bool { return p.logged }

// SetLogHeader has Log add a last header to each record with a value, unless its key is empty.
func (p *Partition) SetLogHeader(h serde.Header) {
	if p.logHeader = nil; h.Key != "" {
		p.logHeader = []serde.Header{h}
	}
}

// Log queues a copy of a changelog record for the next Seal. A nil value is a tombstone.
func (p *Partition) Log(key, value []byte, time int64, headers []serde.Header) {
	if !p.logged {
		return
	}
	if p.begin(); p.open.log.arena.size >= p.growth.logAt {
		if p.noteGrowth(); p.open.log.arena.size >= maxPendingBytes {
			p.fail(errTooMuch)
			return
		}
	}
	if p.logHeader != nil && value != nil {
		if len(headers) == 0 {
			headers = p.logHeader
		} else {
			headers = slices.Concat(headers, p.logHeader)
		}
	}
	p.open.log.add(key, value, time, headers)
}

// PendingBytes returns the memory that the writes and log records since the last Seal take up.
// It is 0 only if there are none.
func (p *Partition) PendingBytes() int64 {
	if p.open == nil {
		return 0
	}
	n := p.open.log.bytes()
	for _, l := range p.layers {
		n += l.bytes()
	}
	return n
}
