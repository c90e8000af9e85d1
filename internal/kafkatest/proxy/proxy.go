// Package proxy puts faults between Kafka clients and a cluster. It listens on one
// loopback port for each broker and rewrites the addresses in responses, so a
// client that bootstraps from it never goes around it. It speaks plaintext only.
package proxy

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
)

// Proxy stands in front of a cluster. It is safe for concurrent use.
type Proxy struct {
	addr string
	rate atomic.Int64
	wg   sync.WaitGroup

	mu           sync.Mutex
	fronts       map[string]*front // by broker address
	down, closed bool
	conns        context.Context // ends when connections are cut
	cut          context.CancelFunc
	rules        []*rule
	counts       map[kmsg.Key]int
	busyUntil    time.Time // when the throttled link is next free
}

// New starts a proxy for the cluster at bootstrap, a comma-separated list of
// host:port. The caller must Close it.
func New(bootstrap string) (*Proxy, error) {
	p := &Proxy{fronts: make(map[string]*front), counts: make(map[kmsg.Key]int)}
	p.conns, p.cut = context.WithCancel(context.Background())
	var addrs []string
	for broker := range strings.SplitSeq(bootstrap, ",") {
		addr, err := p.frontFor(broker)
		if err != nil {
			p.Close()
			return nil, err
		}
		addrs = append(addrs, addr)
	}
	p.addr = strings.Join(addrs, ",")
	return p, nil
}

// Addr returns the value for bootstrap.servers.
func (p *Proxy) Addr() string { return p.addr }

// Down closes every connection and refuses new ones, like a stopped cluster.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = true
	for _, f := range p.fronts {
		f.stopListening()
	}
	p.cutLocked()
}

// Up accepts connections again, at the same addresses. It panics if another
// process has taken one of them, as the test cannot go on.
func (p *Proxy) Up() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.down || p.closed {
		return
	}
	p.down = false
	for _, f := range p.fronts {
		p.reopenLocked(f)
	}
}

// Cut closes every connection, and goes on accepting new ones.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutLocked()
}

func (p *Proxy) cutLocked() {
	p.cut()
	p.conns, p.cut = context.WithCancel(context.Background())
	p.busyUntil = time.Time{}
}

// Throttle limits all traffic together to this many bytes a second. Zero lifts the limit.
func (p *Proxy) Throttle(bytesPerSecond int) { p.rate.Store(int64(bytesPerSecond)) }

// Count returns how many requests of a kind have arrived, whatever became of them.
func (p *Proxy) Count(key kmsg.Key) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[key]
}

// Close stops the proxy and waits for its goroutines, so a hook that blocks must
// be released first.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.Down()
	p.wg.Wait()
}

// write sends a frame, in slices of about 20 ms while throttled.
func (p *Proxy) write(ctx context.Context, to net.Conn, frame []byte) error {
	for len(frame) > 0 {
		n := len(frame)
		if rate := p.rate.Load(); rate > 0 {
			n = min(n, int(rate/50)+1)
			p.mu.Lock()
			if now := time.Now(); p.busyUntil.Before(now) {
				p.busyUntil = now
			}
			p.busyUntil = p.busyUntil.Add(time.Duration(n) * time.Second / time.Duration(rate))
			wait := time.Until(p.busyUntil)
			p.mu.Unlock()
			if !await.Sleep(ctx, wait) {
				return ctx.Err()
			}
		}
		if _, err := to.Write(frame[:n]); err != nil {
			return err
		}
		frame = frame[n:]
	}
	return nil
}
