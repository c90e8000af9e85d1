package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/examples/shop/pipeline"
	"github.com/freshet-go/freshet/internal/kafkatest/pgtest"
	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/interop/observe"
)

// openDatabase starts PostgreSQL, if a workload has tables.
func (h *harness) openDatabase(ctx context.Context) (err error) {
	if !slices.ContainsFunc(h.workloads, func(w check.Workload) bool { return len(w.Tables) > 0 }) {
		return nil
	}
	if h.database, err = pgtest.Start(ctx); err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, h.database.DSN())
	if err != nil {
		return err
	}
	defer pool.Close()
	return pipeline.CreateTables(ctx, pool)
}

// crashDatabase leaves PostgreSQL to recover from its log.
func (f *fault) crashDatabase(ctx context.Context) error {
	if f.missed = f.h.database == nil; f.missed {
		return nil
	}
	down := f.upTo(3 * time.Second)
	f.detail = fmt.Sprintf("for %.1fs", down.Seconds())
	f.h.database.Crash()
	return errors.Join(observe.Sleep(ctx, down), f.h.database.Restart(ctx))
}
