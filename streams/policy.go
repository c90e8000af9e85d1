package streams

import "github.com/freshet-go/freshet/internal/dataflow/task"

// Policy is what to do with a record that failed. The zero Policy leaves that to the settings.
//
// Each operator logs the 1st, 2nd, 4th, 8th and so on of the records that it skips. A failed aggregate leaves
// the stored value as it was.
//
// A dead letter has its record's key, value, timestamp and headers, and under exactly-once it is in the same
// transaction as the offset. Its message and trace are cut at 4 KiB. If a join, Suppress or Final had held the
// record back, the letter has the stored key and value, and the position of the input that released it, unless
// it came out in a later step of a large release.
//
// A letter that is too large for its topic or the producer loses its trace and all but 256 bytes of its
// message. If that is not enough, the record's value, headers and key go instead, largest first. The position
// always stays, and the header freshet.errors.omitted lists what is missing, as in value,stacktrace.
//
// The app stops if the broker refuses a letter for anything but its size, or if it reads its own dead letters
// and one fails again.
type Policy string

// The policies, as the errors.*.policy settings have them.
const (
	Fail       Policy = "fail"
	Skip       Policy = "skip"
	DeadLetter Policy = "dead_letter" // needs errors.dead.letter.queue.topic.name
)

// ErrorPolicy (for [NewBuilder]) has f choose the policy for each record that fails. An outage is never
// put to it. f is called from several goroutines, and may be asked about a record again, as when a table
// is restored from its input, so it must give the same answer. If it panics, the app stops.
func ErrorPolicy(f func(*RecordError) Policy) Option { return Option{"ErrorPolicy", f} }

// errorPolicy returns the call's ErrorPolicy, or nil.
func errorPolicy(c *call) task.Decider {
	f, given := option[func(*RecordError) Policy](c, "ErrorPolicy")
	if !given {
		return nil
	}
	c.need(f != nil)
	return func(e *task.RecordError) task.Policy {
		return task.Policy(f(&RecordError{positionOf(e.Position), e.Operator, e.Stage.String(), e.Err, e.Error()}))
	}
}
