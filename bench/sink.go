package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/pgtest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/postgres"
)

// leastCopyShare is the goal for the sink's rate over that of a bare CopyFrom.
const leastCopyShare = 0.5

// appendRates are the rows a second that reach one kind of table.
type appendRates struct {
	Table string  `json:"table"`
	Bare  float64 `json:"copy_from"`
	// Sink starts with the rows in the sink's topic, and App with them in the app's input.
	Sink float64 `json:"sink"`
	App  float64 `json:"app"`
}

// sink compares postgres.Append with one CopyFrom of the same rows from memory. All runs in this process.
func (h *harness) sink(ctx context.Context) error {
	h.results.Sink = nil
	in := bids(h.scaled(2e6))
	if err := h.load(ctx, in.name, in, "delete"); err != nil {
		return err
	}
	server, err := pgtest.Start(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	pool, err := pgxpool.New(ctx, server.DSN())
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, table := range [][2]string{{"No key", ""}, {"Primary key", "PRIMARY KEY"}} {
		var runs []appendRates
		for range 1 + h.runs { // The first warms the broker and the database up.
			r := appendRates{Table: table[0]}
			rate := func(into *float64, fill func() (time.Duration, error)) error {
				took, err := fillTable(ctx, pool, table[1], in.length, fill)
				*into = float64(in.length) / took.Seconds()
				return err
			}
			if err := errors.Join(
				rate(&r.Bare, func() (time.Duration, error) { return copyBids(ctx, pool, in) }),
				rate(&r.Sink, func() (time.Duration, error) { return h.sinkBids(ctx, pool, in, true) }),
				rate(&r.App, func() (time.Duration, error) { return h.sinkBids(ctx, pool, in, false) }),
			); err != nil {
				return err
			}
			say("  %-12s CopyFrom %.0f rows/s, the sink %.0f, the whole app %.0f", r.Table, r.Bare, r.Sink, r.App)
			runs = append(runs, r)
		}
		runs = runs[1:]
		h.results.Sink = append(h.results.Sink, appendRates{
			table[0], medianOf(runs, func(r appendRates) float64 { return r.Bare }),
			medianOf(runs, func(r appendRates) float64 { return r.Sink }), medianOf(runs, func(r appendRates) float64 { return r.App }),
		})
	}
	return nil
}

// fillTable runs fill on a new table, and checks that it has every bid once.
func fillTable(ctx context.Context, pool *pgxpool.Pool, key string, rows int64, fill func() (time.Duration, error)) (time.Duration, error) {
	_, err := pool.Exec(ctx, "DROP TABLE IF EXISTS bids; CREATE TABLE bids (id bigint "+key+
		", auction bigint, bidder bigint, price bigint, time bigint, channel text, url text) WITH (autovacuum_enabled = false); CHECKPOINT")
	if err != nil {
		return 0, err
	}
	took, err := fill()
	if err != nil {
		return 0, err
	}
	var count, sum int64
	if err = pool.QueryRow(ctx, "SELECT count(*), sum(id) FROM bids").Scan(&count, &sum); err == nil && (count != rows || sum != rows*(rows-1)/2) {
		err = fmt.Errorf("the table has %d rows whose ids add up to %d, rather than each of %d bids once", count, sum, rows)
	}
	return took, err
}

func copyBids(ctx context.Context, pool *pgxpool.Pool, in input) (time.Duration, error) {
	all := make([]app.Bid, 0, in.length)
	for r := range in.records {
		all = append(all, app.Bid{})
		if err := json.Unmarshal(r.Value, &all[len(all)-1]); err != nil {
			return 0, err
		}
	}
	began := time.Now()
	_, err := pool.CopyFrom(ctx, pgx.Identifier{"bids"}, []string{"id", "auction", "bidder", "price", "time", "channel", "url"},
		pgx.CopyFromSlice(len(all), func(i int) ([]any, error) {
			b := &all[i]
			return []any{b.ID, b.Auction, b.Bidder, b.Price, b.Time, b.Channel, b.URL}, nil
		}))
	return time.Since(began), err
}

// timedSink notes when its last write ends. It has an outage while it is down.
type timedSink struct {
	streams.Sink[string, app.Bid]
	down  bool
	ended atomic.Pointer[time.Time]
}

func (s *timedSink) Write(ctx context.Context, b streams.Batch[string, app.Bid]) error {
	if s.down {
		return serde.Outage(errors.New("not yet"))
	}
	defer func() { s.ended.Store(new(time.Now())) }()
	return s.Sink.Write(ctx, b)
}

// sinkBids runs an app with default settings, and times it from when it runs until its last row is
// committed. With backlog, an earlier run has brought all rows as far as the sink's topic.
func (h *harness) sinkBids(ctx context.Context, pool *pgxpool.Pool, in input, backlog bool) (time.Duration, error) {
	dir, err := os.MkdirTemp("", "freshet-bench-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // At worst a temporary folder remains.
	id := "bench-" + rand.Text()[:8]
	defer h.forget(ctx, id)
	settings := config.Map{config.ApplicationID: id, config.BootstrapServers: h.broker, config.StateDir: dir}
	for key, value := range h.settings {
		settings[key] = value
	}
	cfg, err := config.New(settings)
	if err != nil {
		return 0, err
	}
	run := func(down bool) (time.Duration, error) {
		ctx, stop := context.WithTimeout(ctx, longestRun)
		defer stop()
		var seen atomic.Int64
		sink, b := &timedSink{Sink: postgres.Append[string, app.Bid](pool, "bids"), down: down}, streams.NewBuilder()
		source := streams.From(b, serde.NewTopic(in.name, serde.String(), serde.JSON[app.Bid]()))
		if streams.ToSink(source, "bids", sink); down {
			source.Peek(func(string, app.Bid) {
				if seen.Add(1) == in.length {
					stop()
				}
			})
		}
		topology, err := b.Build()
		if err != nil {
			return 0, err
		}
		var began time.Time
		var once sync.Once
		a, err := streams.New(topology, cfg, streams.Logger(slog.New(slog.DiscardHandler)), streams.OnPhase(func(_, to streams.Phase) {
			if to == streams.Running {
				once.Do(func() { began = time.Now() })
			}
		}))
		if err != nil {
			return 0, err
		} else if down {
			return 0, a.Run(ctx)
		}
		if _, err = a.RunToEnd(ctx); err != nil {
			return 0, err
		}
		return sink.ended.Load().Sub(began), nil
	}
	if backlog {
		if _, err := run(true); err != nil {
			return 0, err
		}
	}
	return run(false)
}

func (r *results) sinkTable() string {
	t := newTable("Table", "`CopyFrom`, per second", "The sink", "The whole app", "Target", "Goal")
	for _, s := range r.Sink {
		share := func(rate float64) string { return fmt.Sprintf("%s, **%.2fx**", short(rate), rate/s.Bare) }
		t.row(s.Table, short(s.Bare), share(s.Sink), share(s.App), fmt.Sprintf("%gx", leastCopyShare),
			verdict(goal{"sink", s.Sink >= leastCopyShare*s.Bare}, goal{"whole app", s.App >= leastCopyShare*s.Bare}))
	}
	return t.String()
}
