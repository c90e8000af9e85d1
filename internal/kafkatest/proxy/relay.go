package proxy

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
)

// maxInFlight bounds a connection's unanswered requests.
const maxInFlight = 256

// link is a client's connection and its twin to the broker. Kafka answers a
// connection's requests in order, so calls and replies pair up by position.
type link struct {
	proxy          *Proxy
	client, broker net.Conn
	front          *front
	calls          chan call
	replies        chan reply
	brokerGone     chan struct{}
}

type call struct {
	correlation int32
	body        kmsg.Request
	action      Action
}

type reply struct {
	frame   []byte
	arrived time.Time
}

func (p *Proxy) relay(ctx context.Context, client net.Conn, f *front) {
	defer client.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	broker, err := p.dial(ctx, f)
	if err != nil {
		return
	}
	defer broker.Close()

	l := &link{
		proxy: p, client: client, broker: broker, front: f,
		calls:      make(chan call, maxInFlight),
		replies:    make(chan reply, maxInFlight),
		brokerGone: make(chan struct{}),
	}
	p.wg.Go(func() { l.readReplies(ctx) })
	p.wg.Go(func() { l.forwardRequests(ctx); cancel() })
	p.wg.Go(func() { l.forwardReplies(ctx); cancel() })
	<-ctx.Done()
}

func (l *link) forwardRequests(ctx context.Context) {
	for {
		frame, err := readFrame(l.client)
		if err != nil {
			return
		}
		req, correlation, err := decodeRequest(frame)
		if err != nil {
			return
		}
		req.Broker = l.front.broker
		action := l.proxy.decide(req)
		if !await.Sleep(ctx, action.DelayRequest) || action.Request == Drop {
			return
		}
		if action.Request == Hang {
			_, _ = io.Copy(io.Discard, l.client) // until either side gives up
			return
		}
		if produce, ok := req.Body.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
			select {
			case l.calls <- call{correlation, req.Body, action}:
			case <-ctx.Done():
				return
			}
		}
		if action.Answer == nil && l.proxy.write(ctx, l.broker, frame) != nil {
			return
		}
	}
}

func (l *link) readReplies(ctx context.Context) {
	defer close(l.brokerGone)
	defer close(l.replies)
	for {
		frame, err := readFrame(l.broker)
		if err != nil {
			// Learn whether the broker died before the client tries again.
			if probe, err := l.proxy.dial(ctx, l.front); err == nil {
				_ = probe.Close()
			}
			return
		}
		select {
		case l.replies <- reply{frame, time.Now()}:
		case <-ctx.Done():
			return
		}
	}
}

func (l *link) forwardReplies(ctx context.Context) {
	hung := false
	for {
		c, r, ok := l.next(ctx)
		if !ok {
			return
		}
		if hung {
			continue
		}
		frame, err := l.proxy.editReply(c, r.frame)
		if err != nil || !await.Sleep(ctx, time.Until(r.arrived.Add(c.action.DelayReply))) || c.action.Reply == Drop {
			return
		}
		if hung = c.action.Reply == Hang; !hung && l.proxy.write(ctx, l.client, frame) != nil {
			return
		}
	}
}

// next returns the oldest call with its reply. Replies that came before the broker
// hung up are still returned.
func (l *link) next(ctx context.Context) (c call, r reply, ok bool) {
	select {
	case c = <-l.calls:
	case <-l.brokerGone:
		if len(l.calls) == 0 {
			return c, r, false
		}
		c = <-l.calls
	case <-ctx.Done():
		return c, r, false
	}
	if c.action.Answer != nil {
		return c, reply{encodeReply(c.correlation, c.action.Answer), time.Now()}, true
	}
	r, ok = <-l.replies
	return c, r, ok
}
