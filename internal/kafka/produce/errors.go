package produce

import (
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
)

var (
	// ErrClosed is the cause of whatever Close interrupts or precedes.
	ErrClosed = errors.New("the producer is closed")
	// ErrTimeout is matched when max.block.ms or delivery.timeout.ms runs out.
	ErrTimeout = errors.New("timed out")
	// ErrFenced is matched by the transactional methods' errors once the producer is fenced.
	ErrFenced = errors.New("the producer is fenced: a newer one has its transactional.id, or a transaction outlived transaction.timeout.ms")
	// ErrOutcomeUnknown is matched when a commit got no answer, and so may have taken effect.
	ErrOutcomeUnknown = errors.New("the transaction may or may not have committed; a new producer with this transactional.id settles it")
	// ErrMustAbort is matched when a commit was refused, and Abort will let the producer go on.
	ErrMustAbort = errors.New("the transaction cannot commit and must be aborted")
	// ErrNoTransactions is matched when the cluster or its ACLs rule transactions out. The error
	// names the cause and the fix, and no retry mends it.
	ErrNoTransactions = errors.New("the cluster refuses transactions")
	// ErrRejected is matched by a RecordError that is Rejected.
	ErrRejected = errors.New("the record was refused")

	errNotTransactional = errors.New("transactions need the setting transactional.id")
	errNoTransaction    = errors.New("no transaction is open: with transactional.id set, call Begin first")
	errStuck            = errors.New("a send callback has not returned: callbacks must not block, or wait for the producer")
	errReconnected      = errors.New("the producer reconnected after a failure that left its sequence numbers in doubt")
	errAborted          = errors.New("its transaction was aborted")
)

// RecordError says which record failed, and why.
type RecordError struct {
	record.TopicPartition // the partition is record.AnyPartition if none was chosen yet
	Origin                record.Position
	// Rejected says that the record or its batch was refused for good: too large, invalid, or with
	// a bad timestamp. When a batch is refused, this is its first record and maybe not the culprit.
	Rejected bool
	// Culprit says that this very record was at fault. It implies Rejected.
	Culprit bool
	Err     error
}

func (e *RecordError) Error() string {
	if e.Partition < 0 {
		return fmt.Sprintf("produce to %s: %v", e.Topic, e.Err)
	}
	return fmt.Sprintf("produce to %v: %v", e.TopicPartition, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// Is matches ErrRejected.
func (e *RecordError) Is(target error) bool { return e.Rejected && target == ErrRejected }

// Fenced reports whether err means that a producer has lost its transactional id for good, to a
// successor or to the transaction timeout. Brokers do not tell the two apart.
func Fenced(err error) bool {
	return errors.Is(err, ErrFenced) || codes.CallsFor(err, codes.NewProducer)
}

func rejected(err error) bool { return codes.CallsFor(err, codes.BadRecord) }

// failed describes a record that Send did not accept.
func failed(r *record.Outgoing, err error) *RecordError {
	bad := rejected(err)
	return &RecordError{TopicPartition: r.TopicPartition, Origin: r.Origin, Rejected: bad, Culprit: bad, Err: err}
}
