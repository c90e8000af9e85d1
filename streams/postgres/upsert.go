package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// The names of a connection's prepared statements.
const upsertStatement, deleteStatement = "freshet_upsert", "freshet_delete"

// upsert sends a statement for each record, all in one round trip. Constraints and triggers thus see
// the same changes in the same order, however the records fall into batches.
func (t *table) upsert(ctx context.Context, conn *pgconn.PgConn, e encoder, b batch) error {
	var statements pgconn.Batch
	params, buffers := make([][]byte, len(t.columns)), make([][]byte, len(t.columns))
	used := map[string]bool{}
	for n := range b.size {
		r, name, count := b.record(n), upsertStatement, len(t.columns)
		if r.nullValue {
			name, count = deleteStatement, t.keys
		}
		for i := range count {
			if buffers[i] == nil {
				buffers[i] = make([]byte, 0, 64)
			}
			var err error
			if params[i], err = e.appendText(buffers[i], i, r); err != nil {
				return err
			} else if params[i] == nil && i < t.keys {
				return refused(fmt.Errorf("the key column %q is null", t.columns[i].name))
			}
		}
		used[name] = true
		statements.ExecPrepared(name, params[:count], nil, nil)
	}
	for name := range used {
		// One that an earlier batch left may be for another table, or for the types that the columns had.
		err := conn.Deallocate(ctx, name)
		if err == nil {
			_, err = conn.Prepare(ctx, name, t.statement(name), nil)
		}
		if err != nil {
			return classify(err)
		}
	}
	return classifyRows(conn.ExecBatch(ctx, &statements).Close())
}

func (t *table) statement(name string) string {
	var params, equations []string
	for i, column := range t.quoted {
		params, equations = append(params, fmt.Sprint("$", i+1)), append(equations, fmt.Sprint(column, " = $", i+1))
	}
	where, set := " WHERE "+strings.Join(equations[:t.keys], " AND "), strings.Join(equations[t.keys:], ", ")
	insert, values := "INSERT INTO "+t.name+" ("+strings.Join(t.quoted, ", ")+") ", strings.Join(params, ", ")
	if name == deleteStatement {
		return "DELETE FROM " + t.name + where
	}
	if t.noUniqueKey.Load() {
		// One task writes each key, so none can insert it in between.
		find := "SELECT FROM " + t.name + where
		if set != "" {
			find = "UPDATE " + t.name + " SET " + set + where + " RETURNING 1"
		}
		return "WITH freshet_found AS (" + find + ") " + insert + "SELECT " + values + " WHERE NOT EXISTS (SELECT FROM freshet_found)"
	}
	action := "NOTHING"
	if set != "" {
		action = "UPDATE SET " + set
	}
	return insert + "VALUES (" + values + ") ON CONFLICT (" + strings.Join(t.quoted[:t.keys], ", ") + ") DO " + action
}
