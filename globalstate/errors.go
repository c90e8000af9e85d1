package globalstate

import (
	"time"

	"github.com/freshet-go/freshet/internal/storage/global"
)

var (
	// ErrNotReady refuses a read before every table is wholly loaded.
	ErrNotReady = global.ErrNotReady
	// ErrClosed refuses any use after [Manager.Close].
	ErrClosed = global.ErrClosed
)

// TimeoutError says that every attempt to look up a topic's partitions or offsets timed out.
// A Streams app returns the same type for its global tables and stores.
type TimeoutError struct {
	// Operation is "list partitions", "fetch end offsets" or "fetch start offsets".
	Operation string
	Topic     string
	// Partitions are those whose offsets the last attempt lacked.
	Partitions []int32
	// Attempts is how many were made: Retries + 1.
	Attempts int
	// Retries is the setting retries.
	Retries int
	// Timeout is how long each attempt lasted: default.api.timeout.ms.
	Timeout time.Duration
	// Err is the last failure within the last attempt.
	Err error
}

func (e *TimeoutError) Error() string { return (*global.TimeoutError)(e).Error() }

// Unwrap returns the last failure.
func (e *TimeoutError) Unwrap() error { return e.Err }
