package fetch

import (
	"sync"
	"time"
)

// partition is the state of one subscription. Consumer.mu guards it, except where noted.
type partition struct {
	Subscription // Offset and Epoch are where the next fetch starts, and TopicID is filled in once known

	next, end int64 // as last delivered; next passes Offset only over a gap at the log's end
	reported  time.Time

	leader      *leader // the broker to fetch from; nil while unknown
	leaderEpoch int32
	replicaChoice

	behind     bool // a fetch would be answered at once, or none has been yet
	inFlight   bool // from the request until its delivery has returned
	backingOff bool // after a failure or an empty answer
	stopped    bool // failed or removed
	dropped    bool // removed, and its credit taken back
	turn       int64
	failures   int // in a row
	refusals   int // requests in a row that failed in a way not known to be retriable

	empties    int // answers since the last progress that should have had records and had none
	emptySince time.Time
	emptyEnd   int64 // the end that the first of them gave
	gap        bool  // nothing lies between Offset and emptyEnd
	proving    bool  // a search for proof of that is under way

	held, reserved int64
	batchBytes     int64 // the largest batch of the last answer
	compressed     bool  // as of its last chunk
	hasTurn        bool  // what it holds counts in Consumer.turns

	delivering        sync.Mutex
	deliveriesStopped bool // guarded by delivering
}

func (p *partition) setLeader(l *leader) {
	if p.leader != nil {
		delete(p.leader.parts, p)
	}
	if p.leader = l; l != nil {
		l.parts[p] = struct{}{}
		l.wake()
	}
}

// stopDeliveries waits for a delivery under way and prevents further ones. p may be nil.
func (p *partition) stopDeliveries() {
	if p != nil {
		p.delivering.Lock()
		p.deliveriesStopped = true
		p.delivering.Unlock()
	}
}

// pendingDelivery is a delivery that is made once Consumer.mu is unlocked.
type pendingDelivery struct {
	to *partition
	Delivery
}

func deliver(deliveries []pendingDelivery) {
	for _, d := range deliveries {
		p := d.to
		p.delivering.Lock()
		if !p.deliveriesStopped {
			p.deliveriesStopped = d.Err != nil
			p.Deliver(d.Delivery)
		}
		p.delivering.Unlock()
	}
}
