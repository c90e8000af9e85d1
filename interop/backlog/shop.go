package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest/pgtest"
	"github.com/freshet-go/freshet/internal/kafkatest/shopmodel"
	"github.com/freshet-go/freshet/interop/observe"
)

const shopOrders = 40_000

var shopExample = example{"shop", shopmodel.Inputs, shopmodel.Outputs}

// shopRun is examples/shop with a database, --to-end and no setting. Its user must close it.
type shopRun struct {
	*app
	database *pgtest.Server
	// ends are those of its input.
	ends observe.Offsets
	due  shopmodel.Results
	// The results from cut up to cloned came after a savepoint, and so do not count.
	cut, cloned observe.Offsets
}

// writeShopBacklog gives the inputs unequal partition counts, and places keys as librdkafka does.
func (h *harness) writeShopBacklog(ctx context.Context, orders int) (due shopmodel.Results, err error) {
	counts := map[string]int{shopmodel.Customers: 3, shopmodel.Orders: 4, shopmodel.Payments: 5}
	for topic, n := range counts {
		if _, err := h.observer.Admin.CreateTopic(ctx, int32(n), 1, nil, topic); err != nil {
			return nil, err
		}
	}
	input := shopmodel.Generate(rand.New(rand.NewPCG(1, 0)), orders)
	var records []*kgo.Record
	for _, r := range input {
		records = append(records, &kgo.Record{Topic: r.Topic, Partition: r.Partition(counts[r.Topic]), Key: r.Key, Value: r.Value})
	}
	client, err := observe.NewClient(h.brokers, kgo.UnknownTopicRetries(-1), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(patience))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return nil, err
	}
	return shopmodel.Due(input)
}

func (h *harness) openShopRun(ctx context.Context, orders int) (s *shopRun, err error) {
	s = &shopRun{app: h.newApp(shopExample, "shop")}
	if s.due, err = h.writeShopBacklog(ctx, orders); err != nil {
		return nil, err
	}
	if s.ends, err = h.ends(ctx, s.inputs...); err != nil {
		return nil, err
	}
	if s.database, err = pgtest.Start(ctx); err != nil {
		return nil, err
	}
	s.bounded, s.flags = true, []string{"--to-end", "--postgres", s.database.DSN()}
	return s, nil
}

func (s *shopRun) close() {
	s.app.close()
	s.database.Close()
}

// runShop takes the shop through kill -9, a crash of its database and a lost disk, all in mid-backlog.
func (h *harness) runShop(ctx context.Context, name string) error {
	s, err := h.openShopRun(ctx, shopOrders)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.start(h.today, "a"); err != nil {
		return err
	}
	at, err := s.advance(ctx, "kill -9", func(p shopProgress) bool { return p.input > s.ends.Sum()/8 })
	if err != nil {
		return err
	} else if at.input == s.ends.Sum() {
		return errors.New("the kill came too late to prove anything")
	}
	s.instances["a"].kill()

	if err := s.start(h.today, "a"); err != nil {
		return err
	}
	if at, err = s.advance(ctx, "a crash of the database", func(p shopProgress) bool { return p.rows > max(at.rows, shopOrders/4) }); err != nil {
		return err
	} else if at.rows == len(s.due[shopmodel.OrderLog]) {
		return errors.New("the crash came too late to prove anything")
	}
	s.database.Crash()
	// The app meets the outage, and then has to recover by itself.
	if err := s.creep(ctx, func() (bool, error) { return s.instances["a"].hasLogged("a sink waits for an outage to end") }); err != nil {
		return err
	}
	if err := s.database.Restart(ctx); err != nil {
		return err
	}
	if _, err = s.advance(ctx, "kill -9 and a lost disk", func(p shopProgress) bool { return p.rows > max(at.rows, shopOrders/2) }); err != nil {
		return err
	}
	s.instances["a"].kill()
	if err := os.RemoveAll(s.stateDir("a")); err != nil {
		return err
	}

	for _, title := range []string{name, name + ", run again"} {
		if err := s.finish(ctx, title); err != nil {
			return err
		}
	}
	return nil
}

// shopProgress counts the input that is committed, and the rows of order_log.
type shopProgress struct {
	input int64
	rows  int
}

func (s *shopRun) progress(ctx context.Context) (shopProgress, error) {
	left, err := s.h.observer.Behind(ctx, s.id, s.ends, s.inputs)
	if err != nil {
		return shopProgress{}, nil //nolint:nilerr // The group's coordinator is not ready, so nothing is committed.
	}
	rows, err := s.database.Rows(ctx, shopmodel.OrderLog)
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "42P01" {
		err = nil // The shop has yet to create it.
	}
	return shopProgress{s.ends.Sum() - left.Sum(), len(rows)}, err
}

// advance lets the shop creep until it has come far enough for what is to happen next.
func (s *shopRun) advance(ctx context.Context, next string, enough func(shopProgress) bool) (p shopProgress, err error) {
	err = s.creep(ctx, func() (done bool, err error) {
		p, err = s.progress(ctx)
		return enough(p), err
	})
	if err != nil {
		return p, fmt.Errorf("before %s: %w", next, err)
	}
	s.h.logf("%s with %d of %d records committed, and %d of %d rows logged", next, p.input, s.ends.Sum(), p.rows, len(s.due[shopmodel.OrderLog]))
	return p, nil
}

// creep runs the instance for a moment at a time, and leaves it frozen once it is done. At full speed, the
// backlog could be gone between two looks.
func (s *shopRun) creep(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("hang: the shop is not working off its backlog"))
	defer cancel()
	process := s.instances["a"].cmd.Process
	for {
		if err := errors.Join(observe.Thaw(process), observe.Sleep(ctx, glance/2), observe.Freeze(process)); err != nil {
			return err
		}
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
}

// finish runs the shop until it ends by itself, and judges all six outputs.
func (s *shopRun) finish(ctx context.Context, title string) error {
	began := time.Now()
	if err := s.start(s.h.today, "a"); err != nil {
		return err
	}
	if err := s.instances["a"].wait(ctx); err != nil {
		return err
	}
	s.h.logf("%s: ended after %.1f s", title, time.Since(began).Seconds())
	got, err := s.outputOutside(ctx, s.cut, s.cloned)
	if err != nil {
		return err
	}
	for _, table := range shopmodel.Tables {
		if got[table], err = s.database.Rows(ctx, table); err != nil {
			return err
		}
	}
	var v verdict
	for _, output := range slices.Concat(shopmodel.Outputs, shopmodel.Tables) {
		v.Once(output, s.due[output], got[output])
	}
	s.report(title, got, v)
	return nil
}
