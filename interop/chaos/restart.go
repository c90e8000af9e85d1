package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/interop/chaos/check"
)

// runRestart measures how much of a large changelog is read again after a crash. The crash comes at
// the worst moment: Kafka has a commit that the disk has not.
func (h *harness) runRestart(ctx context.Context) (string, bool, error) {
	const keys, batch = 1_000_000, 10_000
	h.settings[config.SessionTimeoutMs] = sessionTimeout.Milliseconds()
	for from := 0; from < keys; from += batch {
		records := make([]*kgo.Record, batch)
		for i := range records {
			records[i] = check.Key(from+i, h.clock)
		}
		if err := h.send(ctx, records); err != nil {
			return "", false, err
		}
	}
	in, stopFeed := h.instances[0], h.feed(ctx, 1)
	if err := in.start(); err != nil {
		return "", false, err
	}
	if err := h.catchUp(ctx, 3*patience); err != nil {
		return "", false, err
	}
	at := moment{key: kmsg.EndTxn, answered: true}
	if h.guarantee == config.AtLeastOnce {
		at.key = kmsg.OffsetCommit
	}
	if !in.at(ctx, at, patience, proxy.Action{}, in.kill) {
		return "", false, errors.New("hang: the app does not commit")
	}
	ends, err := h.ends(ctx, h.workloads[0].Changelog("counts"))
	if err != nil {
		return "", false, err
	}
	h.logf("killed %s", at)

	fetchedFrom, began := in.watchRestore(), time.Now()
	if err := in.start(); err != nil {
		return "", false, err
	}
	if err := h.catchUp(ctx, patience); err != nil {
		return "", false, err
	}
	var size, fetched int64
	from := fetchedFrom()
	for p, end := range ends {
		if size += end; from[p.Number] != nil {
			fetched += max(0, end-*from[p.Number])
		}
	}
	applied := in.current.Load().restored.Load()
	h.logf("caught up after %.1fs: the proxy saw %d offsets fetched again, and the app applied %d records", time.Since(began).Seconds(), fetched, applied)

	stopFeed()
	verdict, err := h.judge(ctx)
	text, clean := summary(verdict)
	replayed := max(fetched, applied)
	return fmt.Sprintf("keys=%d changelog=%d replayed=%d (%.4f%%) %s", keys, size, replayed, 100*float64(replayed)/float64(size), text),
		clean && replayed*100 < size, err
}

// watchRestore notes the lowest offset that is fetched from each partition of the one changelog.
func (in *instance) watchRestore() (result func() map[int32]*int64) {
	var mu sync.Mutex
	lowest := map[int32]*int64{}
	remove := in.proxy.Intercept(func(r *proxy.Request) proxy.Action {
		mu.Lock()
		defer mu.Unlock()
		for _, t := range r.Body.(*kmsg.FetchRequest).Topics {
			for _, p := range t.Partitions {
				if at := lowest[p.Partition]; lowest != nil && strings.HasSuffix(r.ClientID, "restore-consumer") && (at == nil || p.FetchOffset < *at) {
					lowest[p.Partition] = new(p.FetchOffset)
				}
			}
		}
		return proxy.Action{}
	}, kmsg.Fetch)
	return func() (seen map[int32]*int64) {
		remove()
		mu.Lock()
		defer mu.Unlock()
		seen, lowest = lowest, nil
		return seen
	}
}
