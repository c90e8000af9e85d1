package streams

import (
	"errors"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/serde"
)

// Record is a record as processors and tests see it.
type Record[K, V any] struct {
	Key     K
	Value   V
	Time    time.Time
	Headers []serde.Header
	// NullKey and NullValue say that the key or value is null rather than the zero value that it
	// reads as. Each is ignored once that key or value is set to something else.
	NullKey, NullValue bool
}

// Position is where an input record is. In a timer there is no record: Topic is empty, and the
// numbers are -1.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

func positionOf(p record.Position) Position { return Position{p.Topic, p.Partition, p.Offset} }

// RecordError is a failure to decode a record, process it or produce its result. Unless the error
// policy skips or dead-letters the record, the app stops, and its offset is not committed.
type RecordError struct {
	Position
	// Operator is the operator's kind with its name, or with its file and line.
	Operator string
	// Stage is "decode", "processing" or "produce".
	Stage string
	Err   error

	text string
}

func (e *RecordError) Error() string { return e.text }

// Unwrap returns the cause.
func (e *RecordError) Unwrap() error { return e.Err }

// publicError gives a failure the type that users can match.
func publicError(err error) error {
	if e, ok := errors.AsType[*task.RecordError](err); ok {
		return &RecordError{positionOf(e.Position), e.Operator, e.Stage.String(), e.Err, err.Error()}
	}
	if e, ok := errors.AsType[*global.TimeoutError](err); ok {
		return fmt.Errorf("%w%.0w", err, (*globalstate.TimeoutError)(e)) // The second adds no text.
	}
	return err
}
