package main

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/simulation/broker"
)

const (
	everyNode = -1
	// These stand for what can meet an obstacle and is no request.
	dialling, calling kmsg.Key = -1, -2
)

type effect int

const (
	freezes  effect = iota // traffic and callbacks go on once it is lifted
	swallows               // traffic vanishes, and its connection is reset once it is lifted
	resets                 // connections are reset or refused at once
)

// obstacle stands between a process, or all if that is nil, and a node.
type obstacle struct {
	process *process
	node    int32
	only    []kmsg.Key // nil for all requests, and dialling
	effect  effect
	met     func()
	lifted  chan struct{}
}

func (o *obstacle) blocks(p *process, node int32, key kmsg.Key) bool {
	if o.only != nil && !slices.Contains(o.only, key) || key == calling && o.effect != freezes {
		return false
	}
	return (o.process == nil || o.process == p) && (o.node == everyNode || o.node == node)
}

// pass waits for as long as obstacles make it, and reports whether the traffic gets through.
func (w *world) pass(ctx context.Context, p *process, node int32, key kmsg.Key) bool {
	for {
		var o *obstacle
		w.mu.Lock()
		if i := slices.IndexFunc(w.obstacles, func(o *obstacle) bool { return o.blocks(p, node, key) }); i >= 0 {
			o = w.obstacles[i]
		}
		w.mu.Unlock()
		if o == nil {
			return true
		}
		if o.met(); o.effect == resets {
			return false
		}
		select {
		case <-o.lifted:
		case <-ctx.Done():
			return false
		}
		if o.effect == swallows {
			return false
		}
		time.Sleep(rand.N(200 * time.Millisecond)) // What was frozen thaws in any order.
	}
}

func nodeAt(addr string) int32 { return int32(slices.Index(broker.Addresses, addr)) }

func (p *process) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if p.ending.Load() {
		<-ctx.Done() // A refusal would have it try again and again.
	}
	time.Sleep(latency())
	if node := nodeAt(addr); ctx.Err() == nil && p.w.pass(ctx, p, node, dialling) {
		return p.w.connect(node, p), nil
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
}

func latency() time.Duration { return 200*time.Microsecond + rand.N(3*time.Millisecond) }

// connect returns a connection from a process to a node. If the process is nil, it has no latency
// and no faults.
func (w *world) connect(node int32, p *process) net.Conn {
	near, far := net.Pipe()
	// What a client has sent stays on its way even if the client closes the connection, or dies.
	sent := make(chan *exchange, 64)
	upstream := w.cluster.Connect(node)
	go func() {
		defer close(sent)
		defer enlist(w, &w.links, &link{far, p})()
		for {
			frame, err := broker.ReadFrame(far)
			if err != nil {
				return
			}
			x := &exchange{Request: broker.ParseRequest(frame), process: p, node: node, client: far, upstream: upstream}
			if p != nil {
				if p.ending.Load() {
					continue
				}
				x.member = p.member.Load().(string)
			}
			sent <- x
		}
	}()
	go func() {
		defer upstream.Close()
		broken := false
		for x := range sent {
			if p == nil {
				_, _ = far.Write(upstream.Do(x.Request).Frame)
			} else if !broken {
				x.relay()
				broken = x.broken
			}
		}
	}()
	return socket{near}
}

// socket fails as a TCP connection does, so that clients classify its errors as they would those.
type socket struct{ net.Conn }

func (s socket) Write(b []byte) (int, error) {
	n, err := s.Conn.Write(b)
	return n, asSocketError("write", err)
}

func (s socket) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	return n, asSocketError("read", err)
}

func asSocketError(op string, err error) error {
	if errors.Is(err, io.ErrClosedPipe) {
		return &net.OpError{Op: op, Net: "tcp", Err: os.NewSyscallError(op, syscall.EPIPE)}
	}
	return err
}
