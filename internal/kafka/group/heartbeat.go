package group

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/kafka/codes"
)

const (
	retryHeartbeat = 100 * time.Millisecond
	firstWarning   = time.Second
	warnEvery      = 10 * time.Second
)

var errNoAnswer = errors.New("no answer, or this process was paused")

// heartbeatLoop sends heartbeats until the membership ends, and returns why it did.
//
// It goes on during a rebalance. Then the answers decide nothing, but they keep the session alive
// while the handler works, and they tell a coordinator that is waiting for other members from one
// that has gone silent: a JoinGroup alone could wait on that for max.poll.interval.ms.
func (m *Member) heartbeatLoop(ctx context.Context) error {
	contact := time.Now() // the broker's session timer started no earlier than this
	for await.Sleep(ctx, m.heartbeatInterval) {
		var err error
		contact, err = m.renewSession(ctx, contact.Add(m.sessionTimeout))
		switch expired, ok := errors.AsType[*retry.Interrupted](err); {
		case ctx.Err() != nil:
		case ok:
			return m.lost(fmt.Errorf("no contact with its coordinator on brokers %s for session.timeout.ms=%d: %w",
				m.coordinator.brokers, m.sessionTimeout.Milliseconds(), cmp.Or(expired.Last, errNoAnswer)))
		case err != nil:
			return m.explain(err)
		}
	}
	return ErrStopped
}

// renewSession sends heartbeats until one is answered or the session expires, and returns when the
// last one was sent.
func (m *Member) renewSession(ctx context.Context, expiry time.Time) (sent time.Time, err error) {
	ctx, cancel := context.WithDeadline(ctx, expiry)
	defer cancel()
	nextWarning := time.Now().Add(firstWarning)
	err = retry.Policy{Retriable: retriable, Wait: retryHeartbeat, OnRetry: func(err error, _ int64) {
		if time.Now().After(nextWarning) {
			nextWarning = time.Now().Add(warnEvery)
			m.log.Warn("the group coordinator is unreachable; still trying", "brokers", m.coordinator.brokers, "cause", err)
		}
	}}.Do(ctx, func() error {
		if sent = time.Now(); !sent.Before(expiry) {
			<-ctx.Done() // after a pause of the process, its timer may not have fired yet
			return ctx.Err()
		}
		return m.heartbeat(ctx)
	})
	return sent, err
}

// heartbeat sends one. It returns nil if the coordinator answered and the membership goes on.
func (m *Member) heartbeat(ctx context.Context) error {
	req := kmsg.NewPtrHeartbeatRequest()
	m.mu.Lock()
	req.Group, req.MemberID, req.Generation = m.group, m.memberID, m.joined
	stable, joins := m.stable, m.joins
	m.mu.Unlock()
	if req.MemberID != "" {
		req.InstanceID = m.instanceID()
	}

	_, err := m.coordinator.send(ctx, req, m.requestTimeout())
	action := codes.ActionFor(err)
	if action != codes.Rejoin && action != codes.JoinAnew {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !stable || joins != m.joins:
		return nil // the join or sync will tell
	case action == codes.Rejoin:
		m.Rejoin()
		return nil
	}
	return err
}

// requestTimeout is how long the coordinator may take over a simple request. It leaves time to find
// another within the session.
func (m *Member) requestTimeout() time.Duration {
	return min(max(m.sessionTimeout/3, time.Second), 15*time.Second)
}
