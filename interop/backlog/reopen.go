package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// reopening has the release stop with windows open and orders unpaid. The working tree then goes on
// from that state, with no setting.
type reopening struct {
	// written is the release's guarantee, as a setting.
	written string
	// newDisk leaves the working tree only the changelogs.
	newDisk bool
}

func (r reopening) run(h *harness, ctx context.Context, name string) error {
	apps := []*app{h.newApp(orders, "shop", r.written), h.newApp(fraud, "cards", r.written)}
	for _, a := range apps {
		defer a.close()
		if err := a.start(h.old, "a"); err != nil {
			return err
		}
	}
	f, err := h.newFeed(ctx, apps)
	if err != nil {
		return err
	}
	payments, err := f.leaveOpen(ctx)
	if err != nil {
		return err
	}
	successor, logged := "a", map[*app]int64{}
	if r.newDisk {
		successor = "b"
	}
	for _, a := range apps {
		if err := a.instances["a"].stop(ctx); err != nil {
			return err
		}
		if !r.newDisk {
			if logged[a], err = a.instances["a"].restored(); err != nil {
				return err
			}
		}
		a.settings = nil
		if err := a.start(h.today, successor); err != nil {
			return err
		}
	}
	if err := h.send(ctx, append(payments, f.batch()...)); err != nil {
		return err
	}
	if err := f.finish(ctx, name, false); err != nil {
		return err
	}
	for _, a := range apps {
		restored, err := a.instances[successor].restored()
		if err != nil {
			return err
		}
		restored -= logged[a]
		if h.logf("%s of %s: %d records came from changelogs", name, a.name, restored); (restored > 0) != r.newDisk {
			return fmt.Errorf("the state of %s came from the wrong place; see %s", a.name, a.instances[successor].log)
		}
	}
	return nil
}

// leaveOpen has the apps commit a few windows of input, of which the last stay open. It returns
// the payments of some orders, which it has not sent.
func (f *feed) leaveOpen(ctx context.Context) (payments []*kgo.Record, err error) {
	for range 3 {
		f.clock.Add(fraudWindow.Milliseconds())
		records := f.batch()
		for range 20 {
			order := f.shop.order(f.now(), true)
			records, payments = append(records, order[0]), append(payments, order[1])
		}
		if err := f.h.send(ctx, records); err != nil {
			return nil, err
		}
		for _, a := range f.apps {
			if err := a.settle(ctx); err != nil {
				return nil, err
			}
		}
	}
	for _, payment := range payments {
		payment.Timestamp = f.now() // Within the hour that the join allows, and not late.
	}
	return payments, nil
}

var restoredLine = regexp.MustCompile(`msg=restored .*\brecords=(\d+)`)

// restored returns how many changelog records the instances of this name have applied, by their log.
func (in *instance) restored() (total int64, err error) {
	log, err := os.ReadFile(in.log)
	for _, match := range restoredLine.FindAllSubmatch(log, -1) {
		n, _ := strconv.ParseInt(string(match[1]), 10, 64) // It has only digits.
		total += n
	}
	return total, err
}
