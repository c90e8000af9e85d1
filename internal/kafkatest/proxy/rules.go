package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Request is a request that has reached the proxy. A hook may keep it.
type Request struct {
	Key      kmsg.Key
	ClientID string
	// Broker is the real address that the request is bound for.
	Broker string
	// Body is the decoded request, such as a *kmsg.ProduceRequest. Do not change it.
	Body kmsg.Request
}

// Fate is what becomes of a request or a reply.
type Fate int

const (
	// Pass sends it on.
	Pass Fate = iota
	// Drop discards it and closes the connection.
	Drop
	// Hang discards it, and all that follows it on the connection, which stays open.
	Hang
)

// Action says what to do with one request. The zero value passes it on. To leave
// a client unsure whether its request took effect, set Reply to Drop or Hang.
type Action struct {
	Request, Reply Fate
	// DelayRequest holds the request back, and those behind it on its connection.
	DelayRequest time.Duration
	// DelayReply holds the reply for this long from its arrival. Later requests
	// still reach the broker meanwhile.
	DelayReply time.Duration
	// Answer, if set, is the reply, and the broker never sees the request. Start
	// from Request.Body.ResponseKind().
	Answer kmsg.Response
	// OnReply, if set, sees the reply before its delay and fate apply. It may
	// change the reply, and may block.
	OnReply func(kmsg.Response)
}

type rule struct {
	keys []kmsg.Key
	hook func(*Request) Action
}

// Intercept calls hook for each request with one of keys, or for all requests if
// there are none, until remove is called. Calls come from many connections at once,
// and one that blocks holds up its own. When several hooks match, all are called,
// and for each field of Action the first to set it wins.
func (p *Proxy) Intercept(hook func(*Request) Action, keys ...kmsg.Key) (remove func()) {
	added := &rule{keys, hook}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rules = append(p.rules, added)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.rules = slices.DeleteFunc(slices.Clone(p.rules), func(r *rule) bool { return r == added })
	}
}

// Apply is Intercept with the same action for every request.
func (p *Proxy) Apply(a Action, keys ...kmsg.Key) (remove func()) {
	return p.Intercept(func(*Request) Action { return a }, keys...)
}

func (p *Proxy) decide(req *Request) Action {
	p.mu.Lock()
	p.counts[req.Key]++
	rules := p.rules
	p.mu.Unlock()

	var a Action
	for _, r := range rules {
		if len(r.keys) > 0 && !slices.Contains(r.keys, req.Key) {
			continue
		}
		b := r.hook(req)
		a.Request, a.Reply = cmp.Or(a.Request, b.Request), cmp.Or(a.Reply, b.Reply)
		a.DelayRequest, a.DelayReply = cmp.Or(a.DelayRequest, b.DelayRequest), cmp.Or(a.DelayReply, b.DelayReply)
		a.Answer = cmp.Or(a.Answer, b.Answer)
		if a.OnReply == nil {
			a.OnReply = b.OnReply
		}
	}
	return a
}
