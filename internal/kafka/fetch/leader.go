package fetch

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
)

// connection is one of the two to a leader. A broker answers a connection's requests in
// order and a long poll cannot be cut short, so with one connection a partition that is added or
// regains credit would wait for idle ones.
type connection int

const (
	// longPoll long-polls the partitions that have been read to their end.
	longPoll connection = iota
	// catchUp fetches those that are behind, without waiting. It also covers those that missed the
	// longPoll's current poll, until they can join the next.
	catchUp
	connections
)

const (
	// coverWait is how long the catch-up connection waits when none of its partitions is behind.
	coverWait = 5 * time.Millisecond
	// After quietPolls polls with nothing new, the default wait grows to quietWait, to save CPU.
	quietPolls = 5
	quietWait  = 500 * time.Millisecond
)

// leader is one broker and the partitions that are fetched from it, some perhaps as their follower. Consumer.mu guards it.
type leader struct {
	id       int32
	parts    map[*partition]struct{}
	work     [connections]chan struct{}
	polling  bool // the long poll has a request in flight
	covering bool // the catch-up connection has partitions in flight that belong to the long poll
	quiet    int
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

// leader returns the broker with this id, starting its connections on first use. The caller holds mu.
func (c *Consumer) leader(id int32) *leader {
	l := c.leaders[id]
	if l == nil {
		l = &leader{id: id, parts: map[*partition]struct{}{}, work: [connections]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
		c.leaders[id] = l
		for kind := range connections {
			c.running.Go(func() { c.run(l, kind) })
		}
	}
	return l
}

// partitionFetch is one partition's part in a request, and then in the answer.
type partitionFetch struct {
	part    *partition
	topicID [16]byte
	asked   time.Time
	// fromFollower says whom it is asked of, and mayFollow that the leader may name a follower.
	fromFollower, mayFollow bool
	kmsg.FetchRequestTopicPartition

	answer        *kmsg.FetchResponseTopicPartition // nil if the broker left it out
	mustHaveBatch bool                              // the broker had to send a batch if there was one
	unknownEpoch  bool                              // the log has the offset, but not the epoch that was sent
	span          span
	err           error
}

func (c *Consumer) run(l *leader, kind connection) {
	broker := c.clients[kind].Broker(int(l.id))
	for c.ctx.Err() == nil {
		fetches, wait := c.pick(l, kind)
		if len(fetches) == 0 {
			select {
			case <-l.work[kind]:
			case <-c.ctx.Done():
			}
			continue
		}
		// The client's own retries would keep asking a dead broker; ours look for the new leader.
		resp, err := c.request(fetches, wait).RequestWith(c.ctx, broker)
		if c.ctx.Err() != nil {
			return
		}
		if err == nil {
			c.match(fetches, resp)
		} else if kind == longPoll {
			c.clients[longPoll].ForceMetadataRefresh() // the broker's address may have changed
		}
		deliveries := c.settle(fetches, err)
		spoolOversize(deliveries)
		deliver(deliveries)
		c.finish(l, kind, fetches, len(deliveries) > 0)
	}
}

// pick chooses a connection's next partitions and reserves their credit.
func (c *Consumer) pick(l *leader, kind connection) (fetches []partitionFetch, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind == longPoll && l.covering {
		return nil, 0 // or the covered partitions would miss every poll
	}
	var behind, caughtUp bool
	now := time.Now()
	for p := range l.parts {
		mine := !p.behind
		if kind == catchUp {
			mine = p.behind || l.polling
		}
		if !mine || p.inFlight || p.backingOff {
			continue
		}
		size, ok := c.reserve(p)
		if !ok {
			continue
		}
		if fetches == nil {
			fetches = make([]partitionFetch, 0, len(l.parts))
		}
		a := partitionFetch{part: p, topicID: p.TopicID, asked: now, FetchRequestTopicPartition: kmsg.NewFetchRequestTopicPartition()}
		a.Partition, a.FetchOffset, a.PartitionMaxBytes = p.Partition, p.Offset, size
		a.CurrentLeaderEpoch, a.LastFetchedEpoch = p.leaderEpoch, p.Epoch.Wire()
		a.fromFollower, a.mayFollow = p.following, c.rack != "" && p.mayFollow(now)
		fetches = append(fetches, a)
		p.inFlight = true
		behind, caughtUp = behind || p.behind, caughtUp || !p.behind
	}
	// A broker fills its answer in order, so those served longest ago go first.
	slices.SortFunc(fetches, func(a, b partitionFetch) int {
		return cmp.Or(cmp.Compare(a.part.turn, b.part.turn), cmp.Compare(a.part.Topic, b.part.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	if kind == longPoll {
		l.polling = len(fetches) > 0
		if l.quiet >= quietPolls {
			return fetches, c.idleWait
		}
		return fetches, c.wait
	}
	l.covering = caughtUp
	if behind {
		return fetches, 0
	}
	return fetches, min(c.wait, coverWait)
}

func (c *Consumer) request(fetches []partitionFetch, wait time.Duration) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch = -1, -1 // a consumer, without a fetch session
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(wait.Milliseconds()), c.minBytes, c.answerBytes()
	req.Rack = c.rackFor(fetches)
	if c.committed {
		req.IsolationLevel = 1
	}
	for i := range fetches {
		a := &fetches[i]
		if i == 0 || a.part.Topic != fetches[i-1].part.Topic || a.topicID != fetches[i-1].topicID {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: a.part.Topic, TopicID: a.topicID})
		}
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, a.FetchRequestTopicPartition)
	}
	return req
}

// finish frees the partitions of a request whose deliveries have been made.
func (c *Consumer) finish(l *leader, kind connection, fetches []partitionFetch, news bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind == longPoll {
		l.polling = false
		l.quiet++
	} else if l.covering {
		l.covering = false
		await.Signal(l.work[longPoll])
	}
	if news {
		l.quiet = 0
	}
	for i := range fetches {
		p := fetches[i].part
		p.inFlight = false
		switch {
		case p.leader == nil:
		case p.leader != l:
			p.leader.wake()
		case p.behind:
			await.Signal(l.work[catchUp])
		default:
			await.Signal(l.work[longPoll])
		}
	}
}
