package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

const checkpointColumns = " (id text PRIMARY KEY, checkpoint text NOT NULL)"

// Checkpoint implements streams.Sink.
//
// It is asked when a task starts, and after a failure. A transaction that holds the checkpoint's row
// then is one that its instance has given up, or is frozen in. That would keep its locks until the server
// missed the connection, which can take hours, so its session is ended.
func (t *table) Checkpoint(ctx context.Context, id string) (string, error) {
	if t.invalid != nil {
		return "", t.Validate()
	}
	held, err := t.pool.Acquire(ctx)
	if err != nil {
		return "", t.explain(classify(err))
	}
	defer held.Release()
	conn := held.Conn().PgConn()
	query := `SELECT checkpoint, (SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE backend_xid = c.xmax AND usename = current_user)
		FROM ` + t.checkpoints + ` c WHERE id = $1`
	read := func() *pgconn.Result { return conn.ExecParams(ctx, query, [][]byte{[]byte(id)}, nil, nil, nil).Read() }
	found := read()
	if hasCode(found.Err, undefinedTable) {
		create := "CREATE TABLE IF NOT EXISTS " + t.checkpoints + checkpointColumns
		err := conn.Exec(ctx, create).Close() // It can fail because another task was quicker.
		if found = read(); found.Err != nil && err != nil {
			return "", t.explain(fmt.Errorf("%w: have a user who may do so run %s", classify(err), create))
		}
	}
	if found.Err != nil || len(found.Rows) == 0 {
		return "", t.explain(classify(found.Err))
	}
	return string(found.Rows[0][0]), nil
}

// settings hold for one transaction. Kafka forgets what the database has acknowledged, so that must be on
// its disk. The timeout frees a new checkpoint's row, which others cannot yet see, from a frozen instance.
// A connection otherwise takes text to be in its database's encoding.
const settings = `SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
	set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true), set_config('client_encoding', 'UTF8', true)`

// begin opens a transaction, and changes the checkpoint in it.
func (t *table) begin(ctx context.Context, conn *pgconn.PgConn, b batch) error {
	var statements pgconn.Batch
	statements.ExecParams("BEGIN ISOLATION LEVEL READ COMMITTED", nil, nil, nil, nil)
	if params := [][]byte{[]byte(b.id), []byte(b.to), []byte(b.from)}; b.from == "" {
		statements.ExecParams("INSERT INTO "+t.checkpoints+" (id, checkpoint) VALUES ($1, $2) ON CONFLICT DO NOTHING", params[:2], nil, nil, nil)
	} else {
		statements.ExecParams("UPDATE "+t.checkpoints+" SET checkpoint = $2 WHERE id = $1 AND checkpoint = $3", params, nil, nil, nil)
	}
	statements.ExecParams(settings, nil, nil, nil, nil) // The checkpoint is written in the encoding that it is read in.
	results, err := conn.ExecBatch(ctx, &statements).ReadAll()
	if err != nil {
		return classify(err)
	}
	if results[1].CommandTag.RowsAffected() != 1 {
		return fmt.Errorf("the checkpoint %s has changed", b.id)
	}
	return nil
}
