// Package proxy puts faults between Kafka clients and a cluster. It listens on one
// loopback port for each broker and rewrites the addresses in responses, so a
// client that bootstraps from it never goes around it. It speaks plaintext only.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafkatest/port"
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

// front is the proxy's port for one broker.
type front struct {
	addr, broker string
	listener     net.Listener // nil while down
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
		if f.listener != nil {
			_ = f.listener.Close() // it is open
			f.listener = nil
		}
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
		l, err := net.Listen("tcp", f.addr)
		// A child being forked holds a copy of the closed socket for a moment.
		for tries := 0; err != nil && tries < 200; tries++ {
			time.Sleep(25 * time.Millisecond)
			l, err = net.Listen("tcp", f.addr)
		}
		if err != nil {
			panic(fmt.Sprintf("proxy: cannot come back up: %v", err))
		}
		p.serveLocked(f, l)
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

// frontFor returns the proxy's address for a broker, opening a port if needed.
func (p *Proxy) frontFor(broker string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.fronts[broker]; f != nil {
		return f.addr, nil
	}
	if p.down {
		return "", errors.New("the proxy is down")
	}
	l, err := port.Listen()
	if err != nil {
		return "", err
	}
	f := &front{addr: l.Addr().String(), broker: broker}
	p.fronts[broker] = f
	p.serveLocked(f, l)
	return f.addr, nil
}

func (p *Proxy) serveLocked(f *front, l net.Listener) {
	f.listener = l
	p.wg.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			ctx, current := p.conns, f.listener == l
			p.mu.Unlock()
			if !current { // Down came between the accept and the lock
				_ = client.Close()
				return
			}
			p.wg.Go(func() { p.relay(ctx, client, f.broker) })
		}
	})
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
			if err := sleep(ctx, wait); err != nil {
				return err
			}
		}
		if _, err := to.Write(frame[:n]); err != nil {
			return err
		}
		frame = frame[n:]
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}
