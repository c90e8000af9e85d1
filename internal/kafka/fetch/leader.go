package fetch

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
)

// lane is one of the two connections to a leader. A broker answers a connection's requests in
// order and a long poll cannot be cut short, so with one connection a partition that is added or
// regains credit would wait for idle ones.
type lane int

const (
	// tail long-polls the partitions that have been read to their end.
	tail lane = iota
	// prompt fetches those that are behind, without waiting. It also minds those that missed the
	// tail's current poll, until they can join the next.
	prompt
	lanes
)

const (
	// mindingWait is how long the prompt lane waits when none of its partitions is behind.
	mindingWait = 5 * time.Millisecond
	// After quietPolls polls with nothing new, the default wait grows to quietWait, to save CPU.
	quietPolls = 5
	quietWait  = 500 * time.Millisecond
)

// leader is one broker and the partitions that it leads. Consumer.mu guards it.
type leader struct {
	id      int32
	parts   map[*partition]struct{}
	work    [lanes]chan struct{}
	polling bool // the tail has a request in flight
	minding bool // the prompt lane has partitions in flight that belong to the tail
	quiet   int
}

func (l *leader) wake() {
	for _, s := range l.work {
		await.Signal(s)
	}
}

func (c *Consumer) wakeLeaders() {
	for _, l := range c.leaders {
		l.wake()
	}
}

// leader returns the broker with this id, starting its lanes on first use. The caller holds mu.
func (c *Consumer) leader(id int32) *leader {
	l := c.leaders[id]
	if l == nil {
		l = &leader{id: id, parts: map[*partition]struct{}{}, work: [lanes]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
		c.leaders[id] = l
		for ln := range lanes {
			c.running.Go(func() { c.run(l, ln) })
		}
	}
	return l
}

// ask is one partition's part in a request, and then in the answer.
type ask struct {
	part    *partition
	topicID [16]byte
	kmsg.FetchRequestTopicPartition

	answer *kmsg.FetchResponseTopicPartition // nil if the broker left it out
	owed   bool                              // the broker had to send a batch if there was one
	span   span
	err    error
}

func (c *Consumer) run(l *leader, ln lane) {
	broker := c.clients[ln].Broker(int(l.id))
	for c.ctx.Err() == nil {
		asks, wait := c.pick(l, ln)
		if len(asks) == 0 {
			select {
			case <-l.work[ln]:
			case <-c.ctx.Done():
			}
			continue
		}
		// The client's own retries would keep asking a dead broker; ours look for the new leader.
		resp, err := c.request(asks, wait).RequestWith(c.ctx, broker)
		if c.ctx.Err() != nil {
			return
		}
		if err == nil {
			c.match(asks, resp)
		} else if ln == tail {
			c.clients[tail].ForceMetadataRefresh() // the broker's address may have changed
		}
		parcels := c.settle(asks, err)
		deliver(parcels)
		c.finish(l, ln, asks, len(parcels) > 0)
	}
}

// pick chooses a lane's next partitions and reserves their credit.
func (c *Consumer) pick(l *leader, ln lane) (asks []ask, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ln == tail && l.minding {
		return nil, 0 // or the minded partitions would miss every poll
	}
	var behind, caughtUp bool
	for p := range l.parts {
		mine := !p.behind
		if ln == prompt {
			mine = p.behind || l.polling
		}
		if !mine || p.inFlight || p.resting {
			continue
		}
		size, ok := c.reserve(p)
		if !ok {
			continue
		}
		if asks == nil {
			asks = make([]ask, 0, len(l.parts))
		}
		a := ask{part: p, topicID: p.TopicID, FetchRequestTopicPartition: kmsg.NewFetchRequestTopicPartition()}
		a.Partition, a.FetchOffset, a.PartitionMaxBytes = p.Partition, p.Offset, size
		a.CurrentLeaderEpoch, a.LastFetchedEpoch = p.leaderEpoch, p.lastEpoch
		asks = append(asks, a)
		p.inFlight = true
		behind, caughtUp = behind || p.behind, caughtUp || !p.behind
	}
	// A broker fills its answer in order, so those served longest ago go first.
	slices.SortFunc(asks, func(a, b ask) int {
		return cmp.Or(cmp.Compare(a.part.turn, b.part.turn), cmp.Compare(a.part.Topic, b.part.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	if ln == tail {
		l.polling = len(asks) > 0
		if l.quiet >= quietPolls {
			return asks, c.idleWait
		}
		return asks, c.wait
	}
	l.minding = caughtUp
	if behind {
		return asks, 0
	}
	return asks, min(c.wait, mindingWait)
}

func (c *Consumer) request(asks []ask, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch = -1, -1 // a consumer, without a fetch session
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), c.minBytes, c.requestBytes
	if c.committed {
		req.IsolationLevel = 1
	}
	for i := range asks {
		a := &asks[i]
		if i == 0 || a.part.Topic != asks[i-1].part.Topic || a.topicID != asks[i-1].topicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: a.part.Topic, TopicID: a.topicID})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, a.FetchRequestTopicPartition)
	}
	return req
}

// finish frees the partitions of a request whose deliveries have been made.
func (c *Consumer) finish(l *leader, ln lane, asks []ask, news bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ln == tail {
		l.polling = false
		l.quiet++
	} else if l.minding {
		l.minding = false
		await.Signal(l.work[tail])
	}
	if news {
		l.quiet = 0
	}
	for i := range asks {
		p := asks[i].part
		p.inFlight = false
		switch {
		case p.leader == nil:
		case p.leader != l:
			p.leader.wake()
		case p.behind:
			await.Signal(l.work[prompt])
		default:
			await.Signal(l.work[tail])
		}
	}
}
