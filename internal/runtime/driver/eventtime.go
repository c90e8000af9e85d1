package driver

import (
	"fmt"
	"maps"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/progress"
)

// followUpstream tells each task how far the others have come, until that releases nothing more.
func (d *Driver) followUpstream() error {
	for rounds := 0; d.probes != nil; rounds++ {
		if rounds == maxRounds {
			return fmt.Errorf("event time led to over %d rounds of results: %s", maxRounds, loopHint)
		}
		p, before := progress.Probe{At: d.Now, Commits: map[record.TopicPartition]record.Commit{}, Ends: d.ends(d.probes)}, d.activity()
		for _, t := range d.tasks {
			maps.Copy(p.Commits, t.Commits())
		}
		d.tracker.Observe(p)
		for _, t := range d.tasks {
			if advice, ok := d.tracker.Advice(t.id); ok {
				advice.Now = d.Now
				t.Advise(advice)
				if err := d.step(t); err != nil {
					return err
				}
			}
		}
		if err := d.deliver(); err != nil || d.activity() == before {
			return err
		}
	}
	return nil
}

// activity grows whenever a task takes a record or moves a clock.
func (d *Driver) activity() (n int64) {
	for _, t := range d.tasks {
		n += t.Moves()
		for _, in := range t.Inputs() {
			n += in.Position()
		}
	}
	return n
}

func (d *Driver) ends(tps []record.TopicPartition) map[record.TopicPartition]int64 {
	ends := make(map[record.TopicPartition]int64, len(tps))
	for _, tp := range tps {
		ends[tp] = int64(len(d.log(tp)))
	}
	return ends
}

// CloseWindows closes every window for good, as at the end of a bounded run.
func (d *Driver) CloseWindows() error {
	for stages := 1; stages <= d.plan.Flow.Stages() && d.Commit() == nil; stages++ {
		for _, t := range d.tasks {
			if d.Shuffle != nil {
				t.SetReleaseBatch(releaseBatch(d.Shuffle))
			}
			t.CloseStages(stages)
			if err := d.keep(d.commit(t)); err != nil {
				return err
			}
			t.SetReleaseBatch(task.WholeReleases)
		}
	}
	return d.Commit()
}

func (d *Driver) closedForGood() bool { return len(d.tasks) > 0 && d.tasks[0].ClosedStages() > 0 }
