package produce

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// closeGrace is how long Close waits for callbacks, one of which may be its caller.
const closeGrace = 3 * time.Second

// Meters holds the per-(topic, acks) meters. One may serve many producers.
type Meters = meter.Set

// NewMeters returns meters that follow a producer's metrics.acks settings.
func NewMeters(view config.View) *Meters {
	return meter.New(meter.Options{
		TotalsOnly: !view.Bool(config.MetricsAcksEnabled),
		Idle:       view.Duration(config.MetricsAcksIdleMs),
	})
}

// Options are what a view cannot express.
type Options struct {
	// ClientID and TransactionalID, when set, override the view's.
	ClientID, TransactionalID string
	// ApplicationID is that of the app whose TransactionalID this is. ErrNoTransactions names it.
	ApplicationID string
	// TransactionTimeout, unless it is zero, overrides transaction.timeout.ms.
	TransactionTimeout time.Duration
	// LargestBatch raises max.request.size and buffer.memory where they are lower.
	LargestBatch int64
	// Partitioner places records whose partition is record.AnyPartition. It may return
	// record.AnyPartition to leave the choice to partitioner.class. It runs within Send.
	Partitioner func(topic string, key, value []byte, partitions int32) int32
	// NoGaps has every record that is not yet written when one fails report that failure too, so that none
	// overtakes it. It is for a caller that goes back and sends them all again, without transactions.
	NoGaps bool
	// Meters may be nil.
	Meters *Meters
}

// Producer sends records. It is safe for concurrent use.
type Producer struct {
	settings
	view        config.View
	env         conn.Env
	log         *slog.Logger
	partitioner func(topic string, key, value []byte, partitions int32) int32
	meters      *Meters
	compressor  kgo.Compressor // nil for none

	life            context.Context // ends with Close
	end             context.CancelFunc
	control         *kgo.Client // for our own requests; outlives sessions
	session         atomic.Pointer[session]
	memory          *semaphore.Weighted // buffer.memory
	lingerSuspended atomic.Int32        // callers for whom nothing may linger
	counts          sync.Map            // topic name to partitionCount
	outages         atomic.Pointer[map[string]outage]
	absent          absentTopics
	txn             transaction

	mu        sync.Mutex // also guards the queues of sessions
	unsettled unsettled
	callbacks []*pendingSend // settled, and yet to be reported
	calling   bool
	closed    bool
	open      bool // a transaction takes records
	produced  bool
	fatal     error // why no transaction can ever follow
	failure   error
}

// New returns a producer. It connects on first use.
func New(view config.View, env conn.Env, o Options) (*Producer, error) {
	p := &Producer{
		settings: readSettings(view, o), view: view, env: env, log: env.Logger,
		partitioner: o.Partitioner, meters: o.Meters,
	}
	if p.log == nil {
		p.log = slog.New(slog.DiscardHandler)
	}
	p.log = p.log.With("client.id", p.clientID)
	p.memory = semaphore.NewWeighted(p.bufferMemory)
	p.txn.turn = make(chan struct{}, 1)

	var err error
	if p.compressor, err = kgo.DefaultCompressor(compressionCodec(p.compression)); err != nil {
		return nil, fmt.Errorf("create producer: %w", err)
	}
	if p.control, err = conn.NewClient(view, env, p.clientID, append(controlOptions(), kgo.WithHooks(&p.txn.unanswered))...); err != nil {
		return nil, fmt.Errorf("create producer: %w", err)
	}
	s, err := p.newSession(true)
	if err != nil {
		p.control.Close()
		return nil, err
	}
	p.session.Store(s)
	p.life, p.end = context.WithCancel(context.Background())
	return p, nil
}

// MaxRecordBytes is the largest [record.Size] that Send accepts for a topic, as far as the topic's own
// limit can be read.
func (p *Producer) MaxRecordBytes(ctx context.Context, topic string) int {
	limit, _ := p.describeLimit(ctx, topic)
	return min(p.maxRecord, limit)
}

// Err returns the first failure since the last Begin or New, usually a *RecordError.
func (p *Producer) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

// Refuse counts a record that failed before it could be sent, as Send would.
func (p *Producer) Refuse(topic string, err error) {
	p.meters.Record(topic, p.acks, meter.Sample{Errors: 1})
	p.fail(err)
}

// fail keeps err for Err, which keeps the open transaction from committing.
func (p *Producer) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure == nil {
		p.failure = err
	}
}

// Close fails the records that are not yet acknowledged, and disconnects. It neither flushes nor
// ends a transaction, and never waits for a broker.
func (p *Producer) Close() {
	p.mu.Lock()
	again := p.closed
	p.closed = true
	p.unsettled.disarm()
	p.mu.Unlock()
	if again {
		return
	}
	p.end()
	p.session.Load().close(ErrClosed)
	p.control.Close()

	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if p.Drain(ctx) != nil {
		p.log.Warn("the producer closed while a send callback was still running")
	}
}
