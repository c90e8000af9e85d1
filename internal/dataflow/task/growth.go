package task

import "fmt"

// Only a commit frees a task's writes, and that can come only between records. So a step ends once it
// has written much, and the task fails if a single record or timer writes more than Env.WriteLimit.

// stepBytes is how much a step may write, or keep alive of its input, before it ends.
const stepBytes = 1 << 20

// Two values of growth.from have special meanings.
const (
	// unmeasured is for work that has yet to write enough to be noticed, as nearly all never does.
	unmeasured = -1
	// unlimited is for the making of operators, and for a flush, which the size of the caches bounds.
	// Each entry that a flush passes on is measured alone.
	unlimited = -2
)

type growth struct {
	// from is what the task held when the work in hand was first noticed.
	from int64
	step int64
	// stepFull ends the step, though the task has more to do.
	stepFull bool
}

func (g *growth) addToStep(bytes int64) {
	if g.step += bytes; g.step >= stepBytes {
		g.stepFull = true
	}
}

// StepFull reports whether the last step ended because of the bytes that it had read or written.
func (t *Task) StepFull() bool { return t.growth.stepFull }

func (t *Task) watchStores() {
	for name, p := range t.Stores {
		operator := "store " + name
		p.OnGrowth(func(bytes int64) {
			t.growth.addToStep(bytes)
			t.checkGrowth(operator)
		})
	}
}

// checkGrowth fails the task, whatever the error policy, if the work in hand has written too much.
// What is cached counts twice, since the flush that follows writes it again.
func (t *Task) checkGrowth(operator string) {
	g := &t.growth
	if t.WriteLimit == 0 || g.from == unlimited || t.err != nil {
		return
	}
	if held := 2*t.caches.bytes + t.storeBytes(); g.from == unmeasured {
		g.from = held
	} else if held-g.from > t.WriteLimit {
		t.Fail(&RecordError{Position: t.Position(), Operator: operator, Stage: Processing, Err: fmt.Errorf(
			"one record or timer wrote more than %d MiB to stores, which must all stay in memory until it ends, and cannot be skipped: "+
				"raise memory.max.bytes, put a Repartition before the store, or spread the work over several calls", t.WriteLimit>>20)})
	}
}
