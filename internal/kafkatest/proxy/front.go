package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/freshet-go/freshet/internal/kafkatest/port"
)

// front is the proxy's port for one broker.
type front struct {
	addr, broker string
	listener     net.Listener // nil while down or away
	away         bool         // the broker refuses connections, so this port does too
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
			p.wg.Go(func() { p.relay(ctx, client, f) })
		}
	})
}

func (f *front) stopListening() {
	if f.listener != nil {
		_ = f.listener.Close() // it is open
		f.listener = nil
	}
}

func (p *Proxy) reopenLocked(f *front) {
	if p.down || f.away {
		return
	}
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

// dial connects to f's broker. If that is dead, f refuses connections until it is
// back: clients take a port that accepts and hangs up for one that wants TLS.
func (p *Proxy) dial(ctx context.Context, f *front) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", f.broker)
	if err == nil || ctx.Err() != nil {
		return conn, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !f.away {
		f.away = true
		f.stopListening()
		p.wg.Go(func() { p.awaitReturn(f) })
	}
	return nil, err
}

func (p *Proxy) awaitReturn(f *front) {
	for done := false; !done; {
		time.Sleep(50 * time.Millisecond)
		conn, err := net.DialTimeout("tcp", f.broker, time.Second)
		p.mu.Lock()
		if err == nil {
			_ = conn.Close() // only a probe
			f.away = false
			p.reopenLocked(f)
		}
		done = err == nil || p.closed
		p.mu.Unlock()
	}
}
