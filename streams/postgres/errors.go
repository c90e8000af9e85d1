package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// SQLSTATE codes.
const (
	undefinedTable         = "42P01"
	undefinedColumn        = "42703"
	noConflictTarget       = "42P10"
	notInPrerequisiteState = "55000" // as for ON CONFLICT on a deferrable constraint
)

// outages are the codes and classes that pass by themselves: connections, a read-only server after a
// failover, an idle transaction that was ended, deadlocks, a full disk or too many clients, locks,
// shutdowns and cancelled statements, and failures of the server's own system.
var outages = []string{"08", "25006", "25P03", "25P04", "40", "53", "55006", "55P03", "57", "58"}

// refusals are those that a row causes: bad data, constraints, a view's check, a value too large for an
// index, and an exception that a trigger raises.
var refusals = []string{"22", "23", "44", "54000", "P0"}

// hasCode reports whether err is the server's, with one of the codes or classes.
func hasCode(err error, prefixes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(e.Code, prefix) })
}

// IsOutage reports whether a sink would wait for an error of pgx to pass: one that is not the server's own
// answer, or that says it is starting, stopping, full or busy. It is for a program's own statements.
func IsOutage(err error) bool {
	_, answered := errors.AsType[*pgconn.PgError](err)
	return err != nil && (!answered || hasCode(err, outages...))
}

// classify marks an outage as one.
func classify(err error) error {
	if IsOutage(err) {
		return serde.Outage(err)
	}
	return err
}

// classifyRows is classify for a statement that writes rows.
func classifyRows(err error) error {
	if hasCode(err, refusals...) {
		return refused(err)
	}
	return classify(err)
}

func refused(err error) error { return fmt.Errorf("%w: %w", streams.ErrRefused, err) }
