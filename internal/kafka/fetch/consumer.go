package fetch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Besides the broker's own codes, such as kerr.OffsetOutOfRange, a subscription can end with these.
var (
	// ErrCorrupt matches data that cannot be decoded. Chunk.Next returns it too.
	ErrCorrupt = errors.New("unreadable data")
	// ErrRecreated matches a topic that was deleted and made again under the same name.
	ErrRecreated = errors.New("the topic was deleted and created again")
	// ErrTruncated matches a [*DivergedError].
	ErrTruncated = errors.New("the log was truncated")
)

// DivergedError says that a log has lost records after they were fetched.
type DivergedError struct {
	// Offset is the first at which the log is no longer the one that was read.
	Offset int64
}

func (e *DivergedError) Error() string {
	return fmt.Sprintf("%v: the new leader's log differs from offset %d on, as after an unclean leader election", ErrTruncated, e.Offset)
}

// Unwrap returns ErrTruncated.
func (e *DivergedError) Unwrap() error { return ErrTruncated }

// reportInterval is how often a subscription that stays at its log's end is told so.
const reportInterval = time.Minute

// Subscription asks for one partition's records from Offset on.
type Subscription struct {
	record.TopicPartition
	Offset int64
	// Epoch is that of the record before Offset.
	Epoch record.Epoch
	// TopicID is the topic that Offset belongs to. If zero, it is the first one seen.
	TopicID [16]byte
	// Deliver gets the first answer, each one that has records or moves Next or End, and one a minute
	// otherwise. Calls are serial. It may release chunks, but must not block or call Add, Remove or Close.
	Deliver func(Delivery)
	// Pauses lets its chunks return record.ErrPause.
	Pauses bool

	once bool // it ends with its first answer, which is as small as can be
}

// Delivery is one answer for one partition.
type Delivery struct {
	// Chunk is nil if there are no records. Its receiver must release it.
	Chunk record.Chunk
	// Next is the offset fetched up to, past markers and gaps.
	Next int64
	// Epoch is that of all that this delivery adds, and of the record before Next.
	Epoch record.Epoch
	// Removed is the first offset among those that it adds whose record compaction has removed, or -1.
	Removed int64
	// Asked is a time, in epoch milliseconds, at which the log did not go past End: when its leader was last asked.
	Asked int64
	// Start is the log's first offset, or -1 if the broker does not say.
	Start int64
	// End is the last stable offset under read_committed, and else the high watermark.
	End           int64
	HighWatermark int64
	// Err ends the subscription. Of the other fields only Next is then set.
	Err error
}

// Consumer fetches a changing set of partitions. It retries retriable failures for ever, and logs
// them. It is safe for concurrent use.
type Consumer struct {
	settings
	clients    [connections]*kgo.Client
	spool      *spool
	log        *slog.Logger
	ctx        context.Context
	cancel     context.CancelFunc
	running    sync.WaitGroup
	needLeader chan struct{} // signalled when a partition has none

	mu       sync.Mutex
	parts    map[record.TopicPartition]*partition
	leaders  map[int32]*leader
	held     int64 // by unreleased chunks and requests in flight
	starved  bool  // a partition waits for credit
	turn     int64 // counts answers with records
	turns    turns
	warnedAt time.Time
}

type settings struct {
	maxBytes       int64
	partitionBytes int64
	requestBytes   int32
	minBytes       int32
	wait, idleWait time.Duration
	committed      bool
	backoff        time.Duration
	metadataAge    time.Duration
	rack           string
}

func readSettings(view config.View, maxBytes int64) settings {
	s := settings{
		maxBytes:       maxBytes,
		partitionBytes: max(view.Int(config.MaxPartitionFetchBytes), 1),
		requestBytes:   int32(view.Int(config.FetchMaxBytes)),
		minBytes:       int32(view.Int(config.FetchMinBytes)),
		wait:           view.Duration(config.FetchMaxWaitMs),
		committed:      view.String(config.IsolationLevel) == "read_committed",
		backoff:        max(view.Duration(config.RetryBackoffMs), time.Millisecond),
		rack:           view.String(config.ClientRack),
		metadataAge:    max(view.Duration(config.MetadataMaxAgeMs), time.Second),
	}
	s.idleWait = s.wait
	if s.minBytes <= 1 && !view.IsSet(config.FetchMaxWaitMs) {
		s.idleWait = max(s.wait, quietWait) // the first byte ends the wait, so a longer one delays nothing
	}
	return s
}

// New returns a consumer with no subscriptions. It does not connect yet.
//
// maxBytes bounds the memory of unreleased chunks, as fetched and as inflated. Every partition may
// always hold one, so that none starves. What does not fit waits in a temporary file.
func New(view config.View, env conn.Env, clientID string, maxBytes int64) (*Consumer, error) {
	c := &Consumer{
		settings:   readSettings(view, maxBytes),
		log:        env.Logger,
		needLeader: make(chan struct{}, 1),
		parts:      map[record.TopicPartition]*partition{},
		leaders:    map[int32]*leader{},
	}
	if c.log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	c.log = c.log.With("client", clientID)
	// An answer may pass fetch.max.bytes by one batch.
	readLimit := int32(min(int64(c.requestBytes)+maxBatchBytes, 1<<30))
	for i := range c.clients {
		client, err := conn.NewClient(view, env, clientID, kgo.BrokerMaxReadBytes(readLimit))
		if err != nil {
			for _, made := range c.clients[:i] {
				made.Close()
			}
			return nil, err
		}
		c.clients[i] = client
	}
	c.spool = newSpool(max(maxBytes/2, leastSpoolBytes), c.log)
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(c.findLeaders)
	return c, nil
}

// SetPartitionBytes replaces max.partition.fetch.bytes. It must come before the first subscription.
func (c *Consumer) SetPartitionBytes(n int64) { c.partitionBytes = n }

// SpoolIn names the folder for batches that do not fit in memory, in place of the system's temporary one.
func (c *Consumer) SpoolIn(dir string) {
	c.spool.mu.Lock()
	defer c.spool.mu.Unlock()
	c.spool.dir = dir
}

// Add starts a subscription, in place of any that the partition has.
func (c *Consumer) Add(s Subscription) {
	p := &partition{Subscription: s, next: s.Offset, end: -1, behind: true}
	c.mu.Lock()
	old := c.parts[s.TopicPartition]
	c.drop(old)
	c.mu.Unlock()
	old.stopDeliveries()

	c.mu.Lock()
	c.parts[s.TopicPartition] = p
	c.mu.Unlock()
	await.Signal(c.needLeader)
}

// Remove ends a subscription, if there is one, and takes back the credit of its chunks, which stay
// readable. It waits for a call of Deliver that is under way, and none follows.
func (c *Consumer) Remove(tp record.TopicPartition) {
	c.mu.Lock()
	p := c.parts[tp]
	c.drop(p)
	c.mu.Unlock()
	p.stopDeliveries()
}

// Close ends all subscriptions. No call of Deliver follows it, and reading a chunk may fail.
func (c *Consumer) Close() {
	c.cancel()
	c.running.Wait()
	c.spool.close()
	for _, client := range c.clients {
		client.Close()
	}
}

// drop forgets p, which may be nil. The caller holds mu.
func (c *Consumer) drop(p *partition) {
	if p == nil || p.dropped {
		return
	}
	c.stop(p)
	p.dropped = true
	if c.held -= p.held; p.hasTurn {
		c.turns.held -= p.held
	}
	delete(c.parts, p.TopicPartition)
	c.wakeLeaders() // the others' shares grew
}

// stop fetches no more of p. It stays in parts, where Remove finds it to wait for its last delivery.
func (c *Consumer) stop(p *partition) {
	p.stopped = true
	p.setLeader(nil)
}

// fail stops p and returns its last delivery. The caller holds mu.
func (c *Consumer) fail(p *partition, err error) pendingDelivery {
	c.stop(p)
	return pendingDelivery{p, Delivery{Next: p.next, Err: fmt.Errorf("fetch %s at offset %d: %w", p.TopicPartition, p.Offset, conn.Explain(err))}}
}

// warnInterval keeps an outage from flooding the log.
const warnInterval = 5 * time.Second

// logRetry notes a failure. A first one is routine, as when a leader moves. The caller holds mu.
func (c *Consumer) logRetry(p *partition, err error) {
	p.failures++
	level := slog.LevelDebug
	if p.failures > 1 && time.Since(c.warnedAt) > warnInterval {
		level, c.warnedAt = slog.LevelWarn, time.Now()
	}
	c.log.Log(c.ctx, level, "fetch failed; retrying", "topic", p.Topic, "partition", p.Partition, "failures", p.failures, "error", conn.Explain(err))
}
