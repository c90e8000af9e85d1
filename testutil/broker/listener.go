package broker

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// listener hands kfake connections that pass through the Broker. Until open is
// called it accepts only those of dialLocal, so that no client sees a log before
// recovery has repaired it.
type listener struct {
	net.Listener
	broker *Broker
	local  chan net.Conn
	opened chan struct{}
	open   func()
}

func listen(address string, b *Broker) (*listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q (the form is 127.0.0.1:9092): %w", address, err)
	}
	if !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("cannot listen on %q: this broker has no security, so it serves only loopback; use 127.0.0.1:%d", address, addr.Port)
	}
	tcp, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port, or 0 for a free one", err)
	}
	l := &listener{Listener: tcp, broker: b, local: make(chan net.Conn), opened: make(chan struct{})}
	l.open = sync.OnceFunc(func() { close(l.opened) })
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.local:
		return c, nil
	case <-l.opened:
	}
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newTapConn(c, l.broker), nil
}

func (l *listener) Close() error {
	defer l.open()
	return l.Listener.Close()
}

func (l *listener) dialLocal(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.local <- server:
		return client, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
