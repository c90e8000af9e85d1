// Package admin asks a cluster about topics, offsets and groups, and changes them.
//
// Answers come from the brokers, never from a cache. Every call retries retriable failures until its
// context ends, and logs a warning meanwhile. Its error names the brokers, the subject and the cause.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

const (
	firstWarning = time.Second
	warnEvery    = 10 * time.Second

	// brokerTimeoutMillis is how long a broker may work on one request that changes something.
	brokerTimeoutMillis = 15_000
)

var (
	errNoAnswer = errors.New("no answer from the brokers")
	// errNotYet marks a state that should pass, where the broker gave no retriable code.
	errNotYet = errors.New("not yet")
)

// Client is safe for use by many goroutines.
type Client struct {
	kafka   *kgo.Client
	log     *slog.Logger
	brokers string
	leaders leaderCache
	heard   *lastAnswer
	// sawLeaderless is set if the last WhereLed left any partition out.
	sawLeaderless atomic.Bool

	mu       sync.Mutex
	warnedAt time.Time
}

// New returns a client. It does not connect until it is used.
func New(view config.View, env conn.Env, clientID string) (*Client, error) {
	// Later versions name topics by ID, which the Kafka client would look up in its cache.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9)
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 9)
	// Retries are ours, so that the cause of each failure is seen.
	heard := new(lastAnswer)
	client, err := conn.NewClient(view, env, clientID, kgo.MaxVersions(versions), kgo.RequestRetries(0), kgo.WithHooks(heard))
	if err != nil {
		return nil, err
	}
	c := &Client{kafka: client, log: env.Logger, heard: heard, brokers: strings.Join(view.List(config.BootstrapServers), ",")}
	if c.log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	return c, nil
}

// Close releases the connections. Calls in progress fail.
func (c *Client) Close() { c.kafka.Close() }

// retry calls try until it succeeds, fails for good or ctx ends. What completes "cannot ...".
func (c *Client) retry(ctx context.Context, what string, try func() error) error {
	var cause atomic.Pointer[error]
	cause.Store(&errNoAnswer)
	defer c.warnUntilStopped(what, &cause)()

	err := retry.Policy{
		Wait: 10 * time.Millisecond, MaxWait: 500 * time.Millisecond,
		Retriable: func(err error) bool {
			return c.kafka.Context().Err() == nil && (errors.Is(err, errNotYet) || conn.Retriable(err))
		},
		OnRetry: func(err error, _ int64) {
			cause.Store(new(conn.Explain(err)))
			if !answered(err) {
				c.kafka.ForceMetadataRefresh() // forgets a broker that is gone, and what it led or coordinated
			}
		},
	}.Do(ctx, try)
	if interrupted, ok := errors.AsType[*retry.Interrupted](err); ok {
		interrupted.Last = *cause.Load()
	}
	if err != nil {
		return fmt.Errorf("cannot %s on brokers %s: %w", what, c.brokers, conn.Explain(err))
	}
	return nil
}

// warnUntilStopped runs beside the attempts, since one to a silent broker can take a long time.
func (c *Client) warnUntilStopped(what string, cause *atomic.Pointer[error]) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(firstWarning, func() {
		for {
			c.warn(what, *cause.Load())
			select {
			case <-done:
				return
			case <-time.After(firstWarning):
			}
		}
	})
	return func() {
		timer.Stop()
		close(done)
	}
}

func (c *Client) warn(what string, cause error) {
	c.mu.Lock()
	due := time.Since(c.warnedAt) >= warnEvery
	if due {
		c.warnedAt = time.Now()
	}
	c.mu.Unlock()
	if !due {
		return
	}
	message := "brokers are unreachable; still trying"
	if answered(cause) {
		message = "brokers are not ready; still trying"
	} else if errors.Is(cause, errNoAnswer) && time.Since(time.Unix(0, c.heard.Load())) < firstWarning {
		message = "brokers are slow to answer; still waiting"
	}
	c.log.Warn(message, "brokers", c.brokers, "action", what, "cause", cause)
}

// lastAnswer is when a broker last answered, in Unix nanoseconds.
type lastAnswer struct{ atomic.Int64 }

// OnBrokerRead implements [kgo.HookBrokerRead].
func (a *lastAnswer) OnBrokerRead(_ kgo.BrokerMetadata, _ int16, _ int, _, _ time.Duration, err error) {
	if err == nil {
		a.Store(time.Now().UnixNano())
	}
}

// uncancelled is for a request whose answer may cease to matter. Cancelling it would close the
// connection that other calls share, so it runs to its end or a deadline.
func uncancelled(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
}

func answered(err error) bool {
	return codes.ActionFor(err) != codes.None || errors.Is(err, errNotYet)
}

// failures picks the error to report from an answer with many codes: the first final one, or else
// the first retriable one.
type failures struct {
	request kmsg.Key
	err     error
	final   bool
}

// ok reports whether code is success. Message, which may be nil, is the broker's explanation.
func (f *failures) ok(subject string, code int16, message *string) bool {
	err := codes.Err(f.request, code)
	if err != nil && codes.ActionFor(err) != codes.Accept {
		f.add(subject, err, message)
	}
	return err == nil
}

func (f *failures) add(subject string, err error, message *string) {
	if final := !conn.Retriable(err); f.err == nil || final && !f.final {
		f.err, f.final = fmt.Errorf("%s: %w", subject, err), final
		if message != nil && *message != "" {
			f.err = fmt.Errorf("%w (%s)", f.err, *message)
		}
	}
}

// list names a few topics for a message.
func list(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
