package group

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// findTimeout bounds one question to one broker about who coordinates, before the next is asked.
const findTimeout = 5 * time.Second

var (
	errClosed      = errors.New("the group member is closed")
	errReconnected = errors.New("the connection to the group coordinator was given up")
)

// coordinator sends requests to a group's coordinator, wherever that is now.
//
// The Kafka client's own routing would stay with a coordinator that has gone silent, and cannot
// close a connection that hangs. So each coordinator gets clients of its own, which are closed when
// it fails. That also frees a JoinGroup that is waiting on it.
type coordinator struct {
	group, brokers string
	finder         *kgo.Client // knows all the brokers
	connect        func(addr string) (*kgo.Client, error)

	mu      sync.Mutex
	current *connection
	closed  bool
}

// connection is the way to one coordinator. A broker answers a connection's requests in order, so the slow
// ones are kept apart: the session client has one connection for joins and syncs and another for
// heartbeats, and commits, which wait for replicas, have a client to themselves.
type connection struct {
	addr             string
	session, commits *kgo.Client
}

func newCoordinator(view config.View, env conn.Env, clientID, group string) (*coordinator, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9) // later ones need topic IDs
	finder, err := conn.NewClient(view, env, clientID, kgo.RequestRetries(0))
	if err != nil {
		return nil, err
	}
	// A coordinator that is down gets new clients at each attempt, and each would warn of it afresh.
	env.Logger = nil
	return &coordinator{
		group:   group,
		brokers: strings.Join(view.List(config.BootstrapServers), ","),
		finder:  finder,
		connect: func(addr string) (*kgo.Client, error) {
			return conn.NewClient(view, env, clientID, kgo.SeedBrokers(addr), kgo.MaxVersions(versions))
		},
	}, nil
}

// send makes one attempt. The error is the transport's or, along with the response, the broker's.
// If timeout is not zero, a coordinator that takes longer to answer is given up.
func (c *coordinator) send(ctx context.Context, req kmsg.Request, timeout time.Duration) (kmsg.Response, error) {
	l, err := c.connection(ctx)
	if err != nil {
		return nil, err
	}
	client := l.session
	if req.Key() == kmsg.OffsetCommit.Int16() {
		client = l.commits
	}
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { c.drop(l) }).Stop()
	}
	resp, err := client.SeedBrokers()[0].Request(ctx, req)
	switch {
	case err == nil:
		err = responseError(resp)
		if codes.ActionFor(err) == codes.Refresh {
			c.drop(l)
		}
		return resp, err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case client.Context().Err() != nil:
		err = errReconnected
	}
	c.drop(l)
	return nil, fmt.Errorf("coordinator %s: %w", l.addr, err)
}

// connection returns the current one, or finds the coordinator and makes one.
func (c *coordinator) connection(ctx context.Context) (*connection, error) {
	if l, err := c.currentOrConnect(""); l != nil || err != nil {
		return l, err
	}
	addr, err := c.find(ctx)
	if err != nil {
		if c.finder.Context().Err() != nil {
			return nil, errClosed
		}
		return nil, fmt.Errorf("finding the coordinator on brokers %s: %w", c.brokers, err)
	}
	return c.currentOrConnect(addr)
}

// currentOrConnect returns the current connection. If there is none and addr is not empty, it makes one.
func (c *coordinator) currentOrConnect(addr string) (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	if c.current != nil || addr == "" {
		return c.current, nil
	}
	session, err := c.connect(addr)
	if err != nil {
		return nil, err
	}
	commits, err := c.connect(addr)
	if err != nil {
		session.Close()
		return nil, err
	}
	c.current = &connection{addr: addr, session: session, commits: commits}
	return c.current, nil
}

// find asks a few brokers at once, so that a silent one costs no time. It is likely to be the old
// coordinator, and the session is running out.
func (c *coordinator) find(ctx context.Context) (string, error) {
	if len(c.finder.DiscoveredBrokers()) == 0 {
		// Learn the other brokers while a bootstrap server is up.
		if _, err := conn.FetchMetadata(ctx, c.finder, conn.MetadataQuery{}); err != nil {
			return "", err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	brokers := c.finder.DiscoveredBrokers()
	shuffle(brokers)
	seeds := c.finder.SeedBrokers()
	shuffle(seeds)
	brokers = append(brokers[:min(len(brokers), 2)], seeds[0]) // a seed, in case every address has changed

	type answer struct {
		addr string
		err  error
	}
	answers := make(chan answer, len(brokers))
	for _, b := range brokers {
		go func() {
			addr, err := c.ask(ctx, b)
			answers <- answer{addr, err}
		}()
	}
	var a answer
	for range brokers {
		if a = <-answers; a.err == nil || codes.ActionFor(a.err) != codes.None {
			break
		}
	}
	return a.addr, a.err
}

func (c *coordinator) ask(ctx context.Context, broker *kgo.Broker) (string, error) {
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey, req.CoordinatorKeys = c.group, []string{c.group}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return "", err
	}
	code, host, port := resp.ErrorCode, resp.Host, resp.Port
	if len(resp.Coordinators) > 0 {
		code, host, port = resp.Coordinators[0].ErrorCode, resp.Coordinators[0].Host, resp.Coordinators[0].Port
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port))), codes.Err(kmsg.FindCoordinator, code)
}

func shuffle(brokers []*kgo.Broker) {
	rand.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
}

// drop closes l, unless that has been done.
func (c *coordinator) drop(l *connection) {
	c.mu.Lock()
	isCurrent := l != nil && c.current == l
	if isCurrent {
		c.current = nil
	}
	c.mu.Unlock()
	if isCurrent {
		l.session.Close()
		l.commits.Close()
	}
}

func (c *coordinator) close() {
	c.mu.Lock()
	l, closed := c.current, c.closed
	c.closed = true
	c.mu.Unlock()
	if !closed {
		c.drop(l)
		c.finder.Close()
	}
}

// responseError returns the error in a response. Of several it prefers one that is final.
func responseError(resp kmsg.Response) error {
	switch r := resp.(type) {
	case *kmsg.JoinGroupResponse:
		return codes.Err(kmsg.JoinGroup, r.ErrorCode)
	case *kmsg.SyncGroupResponse:
		return codes.Err(kmsg.SyncGroup, r.ErrorCode)
	case *kmsg.HeartbeatResponse:
		return codes.Err(kmsg.Heartbeat, r.ErrorCode)
	case *kmsg.LeaveGroupResponse:
		if r.ErrorCode == 0 && len(r.Members) > 0 {
			return codes.Err(kmsg.LeaveGroup, r.Members[0].ErrorCode)
		}
		return codes.Err(kmsg.LeaveGroup, r.ErrorCode)
	case *kmsg.OffsetCommitResponse:
		return commitError(r)
	}
	return nil
}

// retriable reports whether the same request may succeed later.
func retriable(err error) bool {
	return errors.Is(err, errReconnected) || !errors.Is(err, errClosed) && conn.Retriable(err)
}

// requestRetries is the policy for every request but heartbeats.
var requestRetries = retry.Policy{Retriable: retriable, Wait: 20 * time.Millisecond, MaxWait: 500 * time.Millisecond}
