package main

import (
	"context"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/config"
)

const (
	paidOrders = 50_000
	spacing    = 5 * time.Second
	// Unpaid orders are spread over the first maxUnpaid places, so that those after close their windows.
	maxUnpaid = 45_000
)

// scenario is one way to work off the backlog.
type scenario struct {
	name      string
	instances []string
	// kill has the first instance killed in mid-backlog. It is restarted only if it was alone.
	kill, exactlyOnce bool
}

var scenarios = []scenario{
	{name: "one", instances: []string{"a"}},
	{name: "two", instances: []string{"a", "b"}},
	{name: "one-killed", instances: []string{"a"}, kill: true},
	{name: "two-killed", instances: []string{"a", "b"}, kill: true},
	{name: "one-killed-exactly-once", instances: []string{"a"}, kill: true, exactlyOnce: true},
	{name: "two-killed-exactly-once", instances: []string{"a", "b"}, kill: true, exactlyOnce: true},
}

// runBacklogs writes the backlog once. Each scenario reads it as a new app.
func (h *harness) runBacklogs(ctx context.Context) error {
	at := time.Now().Add(-paidOrders*spacing - time.Hour)
	shop, records := openShop(at)
	for n, unpaid := 0, 0; n < paidOrders; n++ {
		at = at.Add(spacing)
		if records = append(records, shop.order(at, true)...); unpaid < h.unpaid && n == unpaid*maxUnpaid/h.unpaid {
			records, unpaid = append(records, shop.order(at, false)...), unpaid+1
		}
	}
	if err := h.send(ctx, records); err != nil {
		return err
	}
	for _, s := range h.backlogs {
		if err := h.runBacklog(ctx, s, shop.due); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (h *harness) runBacklog(ctx context.Context, s scenario, due results) error {
	h.runs++
	a, b := h.newApp(orders, fmt.Sprint("run", h.runs)), h.today
	defer a.close()
	if h.released {
		b = h.old
	}
	if s.kill {
		a.settings = append(a.settings, config.SessionTimeoutMs+"=6000")
	}
	if s.exactlyOnce {
		a.settings = append(a.settings, exactlyOnce)
	} else {
		a.settings = append(a.settings, atLeastOnce)
	}
	before, err := h.ends(ctx, orders.topics()...)
	if err != nil {
		return err
	}
	for _, name := range s.instances {
		if err := a.start(b, name); err != nil {
			return err
		}
	}
	if s.kill {
		err = a.killMidway(ctx, s, before)
	} else {
		err = a.creditWork(ctx, s, before)
	}
	if err == nil && s.kill && len(s.instances) == 1 {
		err = a.start(b, s.instances[0])
	}
	if err != nil {
		return err
	}
	return a.judge(ctx, s.name, before, due, s.kill && !s.exactlyOnce)
}
