package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/observe"
)

const tick = 100 * time.Millisecond

// feed is live input for both examples. Records come at every tick, and event time goes in steps of
// one window of fraud.
//
// The release drops records as late if one task gets ahead of another. So while paced is set, time
// takes a step only when the apps have committed the input before the last one. Each step stays
// within the grace period of the one before.
type feed struct {
	h        *harness
	apps     []*app
	shop     *shop
	terminal terminal
	paced    atomic.Bool
	// clock is the event time in milliseconds.
	clock atomic.Int64
}

// How far event time is behind the wall clock.
const (
	// firstAge is within the retention that the release gives a window's changelog. The broker
	// would delete older windows at once.
	firstAge = 23 * time.Hour
	// From leastAge on, the feed is paced, lest it run into the future.
	leastAge = 8 * time.Hour
)

func (h *harness) newFeed(ctx context.Context, apps []*app) (*feed, error) {
	at := time.Now().Add(-firstAge).Truncate(fraudWindow)
	shop, records := openShop(at)
	f := &feed{h: h, apps: apps, shop: shop, terminal: terminal{spent: map[cardWindow]spending{}}}
	f.paced.Store(true)
	f.clock.Store(at.UnixMilli())
	return f, h.send(ctx, records)
}

func (f *feed) now() time.Time { return time.UnixMilli(f.clock.Load()) }

// batch returns the input of one tick.
func (f *feed) batch() []*kgo.Record {
	records := f.terminal.pay(f.now())
	for n := range 10 {
		records = append(records, f.shop.order(f.now(), n > 1)...)
	}
	return records
}

// run sends input until stop is closed.
func (f *feed) run(ctx context.Context, stop <-chan struct{}) error {
	var earlier observe.Offsets
	for {
		err := f.h.send(ctx, f.batch())
		free := !f.paced.Load() && time.Since(f.now()) > leastAge
		if err == nil && (free || f.committed(ctx, earlier)) {
			f.clock.Add(fraudWindow.Milliseconds())
			earlier, err = f.h.ends(ctx, "orders", "order-payments", "payments")
		}
		if err != nil {
			return err
		}
		select {
		case <-stop:
			return nil
		case <-time.After(tick):
		}
	}
}

func (f *feed) committed(ctx context.Context, ends observe.Offsets) bool {
	for _, a := range f.apps {
		if a.reached(ctx, ends) != nil {
			return false
		}
	}
	return true
}

// finish closes every window so far, once run has returned, and judges the apps' output.
func (f *feed) finish(ctx context.Context, title string, mayRepeat bool) error {
	due, at := map[string]results{orders.name: f.shop.due, fraud.name: f.terminal.due()}, f.now().Add(2*time.Hour)
	var records []*kgo.Record
	for range 100 { // Enough for every partition.
		records = append(records, f.shop.order(at, true)...)
	}
	err := f.h.send(ctx, append(records, f.terminal.pay(at)...))
	for _, a := range f.apps {
		if err == nil {
			err = a.judge(ctx, title+" of "+a.name, nil, due[a.name], mayRepeat)
		}
	}
	return err
}
