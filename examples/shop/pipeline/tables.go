package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/postgres"
)

// Totals sums up a customer's current orders.
type Totals struct{ Orders, Cents int64 }

// Tables are the outputs that go to a database.
type Tables struct {
	OrderLog       streams.Sink[int64, int64] // cents, by order
	CustomerTotals streams.Sink[int64, Totals]
}

// InPostgres returns the tables that CreateTables makes.
func InPostgres(pool *pgxpool.Pool) *Tables {
	return &Tables{
		OrderLog:       postgres.Append[int64, int64](pool, "order_log", postgres.Key("order_id"), postgres.Value("cents")),
		CustomerTotals: postgres.Upsert[int64, Totals](pool, "customer_totals", postgres.Key("customer")),
	}
}

// CreateTables makes those that are missing. Its lock is for instances that start together.
func CreateTables(ctx context.Context, pool *pgxpool.Pool) error {
	_, err := pool.Exec(ctx, `
		SELECT pg_advisory_xact_lock(hashtext('shop'));
		CREATE TABLE IF NOT EXISTS order_log (order_id bigint NOT NULL, cents bigint NOT NULL);
		CREATE TABLE IF NOT EXISTS customer_totals (customer bigint PRIMARY KEY, orders bigint NOT NULL, cents bigint NOT NULL)`)
	return err
}
