// Package postgres writes streams to PostgreSQL tables exactly once, through [streams.ToSink].
//
// Each exported field of a value is a column, named by its tag `db:"name"`, or else as OrderID gives
// order_id. The tag `db:"-"` leaves a field out, and an embedded struct adds its own. Fields may have
// any type that pgx can write; a nil pointer and an empty serde.Optional are NULL.
//
// The table must exist. Beside it a sink keeps the table freshet_checkpoints, which it creates if that
// is missing. The server needs no setting.
package postgres

import (
	"context"
	"reflect"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/streams"
)

// Append returns a sink that adds a row for each record, by COPY. It passes over a null value. The
// record's key is left out, unless [Key] names its columns. The pool stays the caller's.
func Append[K, V any](pool *pgxpool.Pool, table string, opts ...Option) streams.Sink[K, V] {
	return sink[K, V]{newTable(pool, table, false, reflect.TypeFor[K](), reflect.TypeFor[V](), opts)}
}

// Upsert returns a sink that keeps one row for each key. A value inserts or updates it, and a null
// deletes it. A key that is not a struct needs [Key]. A field of the value that has a key column's name
// is left out. The key's columns should have an index, which need not be unique. The pool stays the caller's.
func Upsert[K, V any](pool *pgxpool.Pool, table string, opts ...Option) streams.Sink[K, V] {
	return sink[K, V]{newTable(pool, table, true, reflect.TypeFor[K](), reflect.TypeFor[V](), opts)}
}

// Option adjusts [Append] or [Upsert].
type Option struct{ apply func(*options) }

type options struct {
	schema     string
	key, value []string
}

// Key names the columns of the record's key: one for each field of a struct, in order, or one for the whole.
func Key(columns ...string) Option { return Option{func(o *options) { o.key = columns }} }

// Value is [Key] for the record's value.
func Value(columns ...string) Option { return Option{func(o *options) { o.value = columns }} }

// Schema names the schema of the table and of freshet_checkpoints. Otherwise search_path decides.
func Schema(name string) Option { return Option{func(o *options) { o.schema = name }} }

type sink[K, V any] struct{ *table }

func (s sink[K, V]) Write(ctx context.Context, b streams.Batch[K, V]) error {
	return s.write(ctx, batch{b.ID, b.From, b.To, len(b.Records), func(i int) record {
		r := &b.Records[i]
		return record{&r.Key, &r.Value, r.NullKey, r.NullValue}
	}})
}

// batch is a streams.Batch with its types hidden.
type batch struct {
	id, from, to string
	size         int
	record       func(i int) record
}

// record has pointers to a key and a value.
type record struct {
	key, value         any
	nullKey, nullValue bool
}
