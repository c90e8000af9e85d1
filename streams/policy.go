package streams

import "github.com/freshet-go/freshet/internal/dataflow/task"

// Policy is what to do with a record that failed. The zero Policy leaves that to the settings.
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
