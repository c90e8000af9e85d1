package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/record"
)

// DefaultPatience is how long a read is retried unless its options say otherwise.
const DefaultPatience = 10 * time.Second

// Router answers queries for one instance. It is safe for concurrent use.
type Router struct {
	app       string
	instance  Instance
	transport atomic.Pointer[Transport]
	brokers   atomic.Pointer[Brokers]
	retries   atomic.Int64
}

// NewRouter returns a router that reaches only its own instance until [Router.Connect].
func NewRouter(applicationID string, instance Instance) *Router {
	return &Router{app: applicationID, instance: instance}
}

// Connect gives the router a way to the other instances.
func (r *Router) Connect(t Transport) { r.transport.Store(&t) }

// Retries counts the reads that were tried again.
func (r *Router) Retries() int64 { return r.retries.Load() }

// Options say what a query reads, and from where.
type Options struct {
	Store string
	// Stale lets a standby answer if the owner cannot.
	Stale bool
	// Local leaves out the partitions that this instance does not hold.
	Local bool
	// HomeOnly looks for a key only in the partition that its hash picks.
	HomeOnly bool
	// After has records whose effects the store must show.
	After []record.Position
	// Patience bounds each read with its retries. Zero is DefaultPatience.
	Patience time.Duration
}

// Reason returns the text of an [ErrUnavailable] without that of the mark.
func Reason(err error) string { return strings.TrimPrefix(err.Error(), ErrUnavailable.Error()+": ") }

// persist calls try until it gives anything but ErrUnavailable, or time runs out.
func (r *Router) persist(ctx context.Context, o Options, try func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, cmp.Or(o.Patience, DefaultPatience))
	defer cancel()
	var wait *backoff.ExponentialBackOff
	var last error
	for bounded.Err() == nil {
		err := try(bounded)
		if err == nil {
			return nil
		}
		passing := errors.Is(err, ErrUnavailable)
		if !passing && bounded.Err() == nil {
			return fmt.Errorf("querying store %q: %w", o.Store, err)
		}
		// An attempt that was cut short says less than the one before it.
		if passing && (last == nil || bounded.Err() == nil) {
			last = err
		}
		if wait == nil {
			wait = backoff.NewExponentialBackOff(
				backoff.WithInitialInterval(10*time.Millisecond), backoff.WithMaxInterval(250*time.Millisecond), backoff.WithMaxElapsedTime(0))
		}
		if await.Sleep(bounded, wait.NextBackOff()) {
			r.retries.Add(1)
		}
	}
	switch {
	case ctx.Err() == nil:
		return fmt.Errorf("querying store %q: %w", o.Store, cmp.Or(last, Unavailable("no answer came in time")))
	case last == nil:
		return fmt.Errorf("querying store %q: %w", o.Store, ctx.Err())
	}
	return fmt.Errorf("querying store %q: %w (%w)", o.Store, last, ctx.Err())
}

// partitions returns those that a query covers, and how many the store has.
func (r *Router) partitions(o Options) (covered []int32, count int32, err error) {
	layout, err := r.instance.Layout(o.Store)
	for p, placement := range layout {
		if !o.Local || len(placement.holders(o)) > 0 {
			covered = append(covered, int32(p))
		}
	}
	return covered, int32(len(layout)), err
}

// holders lists whom to ask, in order.
func (p Placement) holders(o Options) []Holder {
	var all []Holder
	if p.Owner != nil {
		all = append(all, *p.Owner)
	}
	for _, self := range []bool{true, false} {
		for _, h := range p.Standbys {
			if o.Stale && h.Self == self {
				all = append(all, h)
			}
		}
	}
	return slices.DeleteFunc(all, func(h Holder) bool { return o.Local && !h.Self })
}

// gather adds to pages those of the partitions that it lacks. After an error it may be called again.
func (r *Router) gather(ctx context.Context, o Options, q Request, partitions []int32, pages map[int32]Page) error {
	layout, err := r.instance.Layout(o.Store)
	if err != nil {
		return err
	}
	q.App, q.Store, q.Stale = r.app, o.Store, o.Stale
	failures := map[int32]error{}
	// Each round asks every partition's next holder, with one request for each instance.
	for round := 0; ; round++ {
		asks := map[Holder][]int32{}
		for _, p := range partitions {
			if _, done := pages[p]; done {
				continue
			}
			var holders []Holder
			if int(p) < len(layout) {
				holders = layout[p].holders(o)
			}
			if round < len(holders) {
				asks[holders[round]] = append(asks[holders[round]], p)
			} else if round == 0 {
				failures[p] = Unavailable("partition %d is moving between instances", p)
			}
		}
		if len(asks) == 0 {
			break
		}
		r.askAll(ctx, q, asks, func(page Page, err error) {
			if p := page.Partition; err == nil {
				pages[p] = page
				delete(failures, p)
			} else if failures[p] == nil {
				failures[p] = err
			}
		})
	}
	var passing error
	for _, p := range slices.Sorted(maps.Keys(failures)) {
		if !errors.Is(failures[p], ErrUnavailable) {
			return failures[p]
		}
		passing = cmp.Or(passing, failures[p])
	}
	return passing
}

// askAll asks the holders at once, and calls settle for each partition, one call at a time.
func (r *Router) askAll(ctx context.Context, q Request, asks map[Holder][]int32, settle func(Page, error)) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for holder, partitions := range asks {
		ask := func() {
			r.ask(ctx, holder, q, partitions, func(page Page, err error) {
				mu.Lock()
				defer mu.Unlock()
				settle(page, err)
			})
		}
		if len(asks) == 1 {
			ask()
		} else {
			running.Go(ask)
		}
	}
	running.Wait()
}

func (r *Router) ask(ctx context.Context, h Holder, q Request, partitions []int32, settle func(Page, error)) {
	for q.Partitions = partitions; len(q.Partitions) > 0; {
		pages, err := r.send(ctx, h, &q)
		if err == nil && !answers(pages, q.Partitions) {
			err = fmt.Errorf("the answer of %s does not fit the request: check that its application.server leads to a monitor", h.Endpoint)
		}
		if err != nil {
			for _, p := range q.Partitions {
				settle(Page{Partition: p}, err)
			}
			return
		}
		for _, page := range pages {
			switch {
			case page.Unavailable != "":
				settle(page, Unavailable("partition %d on %s: %s", page.Partition, h.name(), page.Unavailable))
			case page.Behind != "":
				settle(page, behind(page.Behind))
			case !page.Heeded && (q.Versions || len(q.Goals) > 0):
				settle(page, Unavailable("%s runs an earlier release, which knows no positions or versions: finish the upgrade", h.name()))
			default:
				settle(page, nil)
			}
		}
		q.Partitions = q.Partitions[len(pages):]
	}
}

func (h Holder) name() string {
	if h.Self {
		return "this instance"
	}
	return h.Endpoint
}

// answers reports whether the pages are those of the first partitions, and each makes progress.
func answers(pages []Page, partitions []int32) bool {
	return len(pages) > 0 && len(pages) <= len(partitions) &&
		slices.EqualFunc(pages, partitions[:len(pages)], func(page Page, p int32) bool {
			return page.Partition == p && (!page.More || len(page.Entries) > 0)
		})
}

func (r *Router) send(ctx context.Context, h Holder, q *Request) ([]Page, error) {
	transport := r.transport.Load()
	switch {
	case h.Self:
		return r.Answer(ctx, q)
	case h.Endpoint == "":
		return nil, fmt.Errorf("partition %d is on an instance that has no application.server: set it on every instance, or pass streams.LocalOnly", q.Partitions[0])
	case transport == nil:
		return nil, fmt.Errorf("partition %d is on %s: serve monitor.New with a Token on every instance, or pass streams.LocalOnly", q.Partitions[0], h.Endpoint)
	}
	return (*transport)(ctx, h.Endpoint, q)
}
