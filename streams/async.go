package streams

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

const (
	defaultConcurrency = 64
	defaultCallTimeout = 2 * time.Second
	maxConcurrency     = 1 << 16
	maxCallRetries     = 100
	maxCallTime        = 24 * time.Hour
)

// MapValuesAsync is [MapValues] for a slow call, such as to another service. Each task runs many
// calls at once, each on a goroutine of its own, but one key's calls one after another. Results
// are passed on in the order of the input, and a commit waits for the calls in flight.
//
// f must be safe for concurrent use, and must return when its context ends. What it does is outside
// any transaction: after a failure it can see a record again. Its last error goes to the error
// policy. The test driver makes each call at once, and retries without waiting.
//
// It takes [Concurrency], [CallTimeout], [CallRetries], [KeySerde] and [Named].
//
// With a concurrency of n, a task takes no more input while n calls are unfinished, 8n records are held, or
// one key has 8 unfinished. So one hot key is no faster than with [MapValues]. Records with a null key wait
// for no other.
//
// The task reads ahead of the results, so a processor's stream time can be later than its record. Windows,
// joins, Deduplicate and TimeToLive are not affected. An update of a table that is joined after the map waits
// for the calls in flight.
func MapValuesAsync[K, V, V2 any](s Stream[K, V], f func(context.Context, K, V) (V2, error), opts ...Option) Stream[K, V2] {
	c := s.plain.call("MapValuesAsync", opts, f != nil)
	return Stream[K, V2]{plain: s.plain.mapAsync(c, operator.TypesOf[K, V2](), func(op *task.Op, out graph.Outputs, keys *task.RefCoder, place operator.AsyncPlace, policy operator.CallPolicy) any {
		return operator.MapAsync(op, keys, place, policy, f, graph.Next[K, V2](out))
	})}
}

func (s *stream) mapAsync(c *call, types *operator.Types, create func(*task.Op, graph.Outputs, *task.RefCoder, operator.AsyncPlace, operator.CallPolicy) any) *stream {
	key, policy := keySerde(c, s.key), callPolicy(c)
	concurrency, ok := option[int](c, "Concurrency")
	if !ok {
		concurrency = defaultConcurrency
	} else if concurrency < 1 || concurrency > maxConcurrency {
		c.fail("Concurrency is %d, but must be from 1 to %d", concurrency, maxConcurrency)
	}
	mapped := s.with(key, s.value).mapValues(c, types, func(op *task.Op, out graph.Outputs) any {
		keys := task.NewRecordCoder(op, key, fmt.Sprintf("%s-async-%d", op.ApplicationID, op.Node), true)
		place := operator.AsyncPlace{Concurrency: concurrency, PerKey: c.b.graph.PerKey(out.Node, op.Settings), Downstream: c.b.graph.Downstream(out.Node)}
		return create(op, out, keys, place, policy)
	})
	mapped.at.node.LongestCall = policy.Longest()
	return mapped
}

func callPolicy(c *call) operator.CallPolicy {
	p, _ := option[operator.CallPolicy](c, "CallRetries")
	if p.Retries < 0 || p.Retries > maxCallRetries || p.FirstWait < 0 || p.FirstWait > maxCallTime {
		c.fail("CallRetries is %d after %s, but must be from 0 to %d, after 0s to %s", p.Retries, p.FirstWait, maxCallRetries, maxCallTime)
		p = operator.CallPolicy{}
	}
	var ok bool
	if p.Timeout, ok = option[time.Duration](c, "CallTimeout"); !ok {
		p.Timeout = defaultCallTimeout
	} else if p.Timeout <= 0 || p.Timeout > maxCallTime {
		c.fail("CallTimeout is %s, but must be positive and at most %s", p.Timeout, maxCallTime)
	}
	return p
}

// Concurrency bounds the unfinished calls of [MapValuesAsync] in each task, so an instance can make
// that many for each partition that it has. The default is 64.
func Concurrency(n int) Option { return Option{"Concurrency", n} }

// CallTimeout ends the context of each attempt of [MapValuesAsync]. The default is 2 seconds.
//
// A commit may wait for two records of one key in turn. So [New] refuses a topology unless twice a record's
// attempts and waits are below max.poll.interval.ms. They are summed over a sub-topology's asynchronous maps.
func CallTimeout(d time.Duration) Option { return Option{"CallTimeout", d} }

// CallRetries makes [MapValuesAsync] try a failed call up to n more times. The waits start at
// firstWait and double up to 16 times that, each give or take a quarter. A panic or a [Permanent]
// error is not retried. By default nothing is.
func CallRetries(n int, firstWait time.Duration) Option {
	return Option{"CallRetries", operator.CallPolicy{Retries: n, FirstWait: firstWait}}
}

// Permanent marks an error as one that [CallRetries] must not retry. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return operator.Permanent{Err: err}
}
