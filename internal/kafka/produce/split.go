package produce

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// BatchLimits has, for each topic that has refused a batch as too large, how many bytes its batches
// are kept to. The zero value has none. One may serve many producers.
type BatchLimits struct {
	mu    sync.Mutex
	bytes map[string]int
}

func (l *BatchLimits) of(topic string, most int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n, lowered := l.bytes[topic]; lowered {
		return n
	}
	return most
}

// lower divides a topic's limit, or the size that it has refused if that is less.
func (l *BatchLimits) lower(topic string, refused, divisor int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n, lowered := l.bytes[topic]; lowered {
		refused = min(refused, n)
	} else if l.bytes == nil {
		l.bytes = map[string]int{}
	}
	l.bytes[topic] = refused / divisor
}

// splitter sends a topic whose max.message.bytes cannot be read. The client cannot split a batch that
// is refused: it fails all that it holds for the partition, and goes on with what it is given next. So
// it is given one round of records at a time, and those that are refused lead the next, smaller one.
type splitter struct {
	session *session
	topic   string
	settled chan struct{} // gets a token when a round ends

	mu      sync.Mutex
	queue   []queuedRecord // bounded by buffer.memory
	running bool

	// These are of the round in flight, and belong to the client's promises until it ends.
	left    int
	refused []refusedRecord
}

type queuedRecord struct {
	*kgo.Record
	send    *pendingSend
	promise func(*kgo.Record, error)
}

type refusedRecord struct {
	queuedRecord
	err error
}

func (q queuedRecord) size() int {
	n := len(q.Key) + len(q.Value) + wireOverhead
	for _, h := range q.Headers {
		n += len(h.Key) + len(h.Value) + 2
	}
	return n
}

// canSplit reports whether the client's failed records are surely unwritten. Without sequence numbers,
// a broker may have taken a request that was in flight behind the refused one.
func (s *settings) canSplit() bool { return s.idempotent || s.inFlight == 1 }

func (sp *splitter) add(ps *pendingSend, records []kgo.Record) {
	var promise func(*kgo.Record, error)
	promise = func(r *kgo.Record, err error) { sp.settle(queuedRecord{r, ps, promise}, err) }
	sp.mu.Lock()
	defer sp.mu.Unlock()
	for i := range records {
		sp.queue = append(sp.queue, queuedRecord{&records[i], ps, promise})
	}
	if !sp.running {
		sp.running = true
		go sp.run()
	}
}

func (sp *splitter) run() {
	s, p := sp.session, sp.session.p
	for round, due := sp.next(); len(round) > 0; round, due = sp.next() {
		sp.left = len(round)
		s.handingOver.RLock()
		for _, q := range round {
			s.client.Produce(context.Background(), q.Record, q.promise)
		}
		s.handingOver.RUnlock()
		if due || p.lingerSuspended.Load() > 0 {
			s.flushAsync()
		}
		<-sp.settled
	}
}

// next takes the oldest records, up to a batch for each partition, and says whether they have lingered enough.
func (sp *splitter) next() (round []queuedRecord, due bool) {
	p := sp.session.p
	limit, bytes := p.batchLimits.of(sp.topic, p.maxRequest), map[int32]int{}
	sp.mu.Lock()
	defer sp.mu.Unlock()
	n := 0
	for ; n < len(sp.queue); n++ {
		partition, size := max(sp.queue[n].Partition, firstSticky), sp.queue[n].size()
		before := bytes[partition]
		if before > 0 && before+size > limit {
			break
		}
		bytes[partition], due = before+size, due || before+size >= min(p.batchSize, limit)
	}
	if round, sp.queue = sp.queue[:n], sp.queue[n:]; n == 0 {
		sp.queue, sp.running = nil, false
		return nil, false
	}
	return round, due || len(sp.queue) > 0 || time.Since(round[0].send.sent) >= p.linger
}

// settle is the promise of each record in a round.
func (sp *splitter) settle(q queuedRecord, err error) {
	if conn.IsAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge) {
		sp.refused = append(sp.refused, refusedRecord{q, err})
	} else {
		q.send.settle(q.Record, err)
	}
	if sp.left--; sp.left == 0 {
		if len(sp.refused) > 0 {
			sp.split()
		}
		sp.settled <- struct{}{}
	}
}

// split fails each record that was refused alone, and lowers the limit for the others.
func (sp *splitter) split() {
	p, counts, bytes := sp.session.p, map[int32]int{}, map[int32]int{}
	for _, r := range sp.refused {
		counts[r.Partition]++
		bytes[r.Partition] += r.size()
	}
	maps.DeleteFunc(bytes, func(partition int32, _ int) bool { return counts[partition] == 1 })
	// After a refusal the client takes a new epoch, which aborts a transaction. So those get there in fewer steps.
	divisor := 2
	if p.txnID != "" {
		divisor = 4
	}
	if len(bytes) > 0 {
		p.batchLimits.lower(sp.topic, slices.Min(slices.Collect(maps.Values(bytes))), divisor)
	}
	var again []queuedRecord
	for _, r := range sp.refused {
		switch {
		case counts[r.Partition] == 1:
			r.send.settle(r.Record, r.err)
		case p.txnID != "":
			r.send.settle(r.Record, ErrBatchTooLarge)
		default:
			again = append(again, r.queuedRecord)
		}
	}
	sp.refused = nil
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.queue = append(again, sp.queue...)
}

// OnBrokerRead is the client's hook for each answer, before it acts on it. A refusal thus waits until
// the client has the whole round, or else the rest would overtake what it fails.
func (s *session) OnBrokerRead(kgo.BrokerMetadata, int16, int, time.Duration, time.Duration, error) {
	s.handingOver.Lock()
	defer s.handingOver.Unlock()
}
