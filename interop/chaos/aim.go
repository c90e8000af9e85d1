package main

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/interop/chaos/check"
)

// aimTimeout is how long a fault waits for its instance to commit.
const aimTimeout = 5 * time.Second

// moment is a step of a commit: a request on its way to the broker, or its answer on the way back.
type moment struct {
	key      kmsg.Key
	answered bool
	// app, if set, is the only application.id whose commits count.
	app string
}

func (m moment) String() string {
	if m.answered {
		return "after " + m.key.Name()
	}
	return "before " + m.key.Name()
}

func (f *fault) moment() moment {
	keys := []kmsg.Key{kmsg.Produce, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.EndTxn}
	if f.h.guarantee == config.AtLeastOnce {
		keys = []kmsg.Key{kmsg.Produce, kmsg.Produce, kmsg.OffsetCommit, kmsg.OffsetCommit}
	}
	m := moment{key: keys[f.rng.IntN(len(keys))], answered: f.rng.IntN(2) == 0}
	// The main app has most of the workloads, but few of the commits.
	if f.rng.IntN(2) == 0 && f.h.apps[check.MainApp] != nil {
		m.app = check.MainApp
	}
	return m
}

// at holds the instance's traffic at the next such moment while it calls hit, and then applies the
// action. It reports whether the moment came in time; if not, hit is never called.
func (in *instance) at(ctx context.Context, m moment, limit time.Duration, action proxy.Action, hit func()) bool {
	reached, over := make(chan struct{}), make(chan struct{})
	defer close(over)
	hold := func() {
		select {
		case reached <- struct{}{}:
			<-over
		case <-over:
		}
	}
	var taken atomic.Bool
	remove := in.proxy.Intercept(func(r *proxy.Request) proxy.Action {
		if !strings.HasPrefix(r.ClientID, m.app) || taken.Swap(true) {
			return proxy.Action{}
		}
		a := action
		if m.answered {
			a.OnReply = func(kmsg.Response) { hold() }
		} else {
			hold()
		}
		return a
	}, m.key)
	defer remove()
	select {
	case <-reached:
		hit()
		return true
	case <-ctx.Done():
	case <-time.After(limit):
	}
	return false
}

// breakCommits has the proxy accept a transaction's offsets without passing them on, so that its
// output commits without them.
func (in *instance) breakCommits() (mend func()) {
	return in.proxy.Intercept(func(r *proxy.Request) proxy.Action {
		answer := r.Body.ResponseKind().(*kmsg.TxnOffsetCommitResponse)
		for _, t := range r.Body.(*kmsg.TxnOffsetCommitRequest).Topics {
			topic := kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition})
			}
			answer.Topics = append(answer.Topics, topic)
		}
		return proxy.Action{Answer: answer}
	}, kmsg.TxnOffsetCommit)
}
