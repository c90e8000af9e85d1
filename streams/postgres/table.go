package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// table is a sink with its types hidden.
type table struct {
	pool *pgxpool.Pool
	// These are quoted.
	name, checkpoints string
	quoted            []string // by column
	// columns has those of the key first.
	columns []column
	keys    int
	upserts bool
	// noUniqueKey is set once the server has said that ON CONFLICT does not fit the table.
	noUniqueKey atomic.Bool
	invalid     error
}

func newTable(pool *pgxpool.Pool, name string, upserts bool, key, value reflect.Type, opts []Option) *table {
	var o options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	t := &table{pool: pool, upserts: upserts}
	var errs []error
	if pool == nil {
		errs = append(errs, errors.New("the pool is nil"))
	}
	quote := func(name string) string {
		if name == "" || strings.ContainsRune(name, 0) {
			errs = append(errs, fmt.Errorf("%q cannot be the name of a schema, table or column", name))
		}
		return pgx.Identifier{name}.Sanitize()
	}
	if t.name, t.checkpoints = quote(name), quote("freshet_checkpoints"); o.schema != "" {
		schema := quote(o.schema) + "."
		t.name, t.checkpoints = schema+t.name, schema+t.checkpoints
	}
	if upserts || len(o.key) > 0 {
		columns, err := columnsOf(key, o.key, "Key")
		for i := range columns {
			columns[i].inKey = true
		}
		t.columns, t.keys, errs = columns, len(columns), append(errs, err)
	}
	values, err := columnsOf(value, o.value, "Value")
	t.columns = append(t.columns, slices.DeleteFunc(values, func(v column) bool {
		return slices.ContainsFunc(t.columns, func(k column) bool { return k.name == v.name })
	})...)
	for _, c := range t.columns {
		name := quote(c.name)
		if slices.Contains(t.quoted, name) {
			errs = append(errs, fmt.Errorf("two fields are for the column %s: give one a db tag", name))
		}
		t.quoted = append(t.quoted, name)
	}
	if t.invalid = errors.Join(append(errs, err)...); t.invalid == nil && (len(t.columns) == 0 || upserts && t.keys == 0) {
		t.invalid = errors.New("an empty struct gives no column to write")
	}
	return t
}

// Validate returns the mistakes that need no server to be found.
func (t *table) Validate() error { return t.explain(t.invalid) }

func (t *table) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("table %s: %w", t.name, err)
}

// write makes a batch's transaction.
func (t *table) write(ctx context.Context, b batch) error {
	if t.invalid != nil {
		return t.Validate()
	}
	tried := t.noUniqueKey.Load()
	err := t.transact(ctx, b)
	if t.upserts && !tried && hasCode(err, noConflictTarget, notInPrerequisiteState) {
		t.noUniqueKey.Store(true)
		err = t.transact(ctx, b)
	}
	return t.explain(err)
}

func (t *table) transact(ctx context.Context, b batch) error {
	held, err := t.pool.Acquire(ctx)
	if err != nil {
		return classify(err)
	}
	defer held.Release() // It closes a connection that is still in a transaction.
	conn := held.Conn().PgConn()
	defer func() {
		if conn.TxStatus() != 'I' && !conn.IsClosed() {
			_ = conn.Exec(ctx, "ROLLBACK").Close() // This only saves the connection.
		}
	}()
	if err := t.begin(ctx, conn, b); err != nil {
		return err
	}
	e, err := t.describe(ctx, held.Conn())
	if err != nil {
		return err
	}
	if t.upserts && b.size > 0 {
		err = t.upsert(ctx, conn, e, b)
	} else if b.size > 0 {
		err = t.copy(ctx, conn, e, b)
	}
	if err != nil {
		return err
	}
	return classifyRows(conn.Exec(ctx, "COMMIT").Close()) // Deferred constraints are checked here.
}

// describe asks for the columns' types. It does so for each batch, since a table can be altered.
func (t *table) describe(ctx context.Context, conn *pgx.Conn) (encoder, error) {
	e := encoder{types: conn.TypeMap(), columns: t.columns}
	found, err := conn.PgConn().Prepare(ctx, "", "SELECT "+strings.Join(t.quoted, ", ")+" FROM "+t.name, nil)
	if hasCode(err, undefinedTable, undefinedColumn) {
		return e, fmt.Errorf("%w: create it, or correct the name that the sink is given", err)
	} else if err != nil {
		return e, classify(err)
	}
	for i, f := range found.Fields {
		e.oids = append(e.oids, f.DataTypeOID)
		if err := e.check(i); err != nil {
			return e, err
		}
	}
	return e, nil
}
