package driver

import "github.com/freshet-go/freshet/internal/task"

// idle tells the tasks that they have had all their input up to now. Each first gets what those
// before it had to give.
func (d *Driver) idle() error {
	if d.graph.IdleTimeout == 0 {
		return nil
	}
	delay := d.graph.Flow(d.plan).Delay
	for _, t := range d.tasks {
		t.Idle(task.Quiet{Until: d.Now, Now: d.Now}, d.graph.IdleTimeout, delay)
		if err := d.settle(t); err != nil {
			return err
		}
	}
	return nil
}

func (d *Driver) settle(t *task.Task) error {
	if err := d.step(t); err != nil {
		return err
	}
	return d.drain()
}

// CloseWindows closes every window for good, as at the end of a bounded run.
func (d *Driver) CloseWindows() error {
	flow := d.graph.Flow(d.plan)
	for stages := 1; stages <= flow.Stages() && d.Commit() == nil; stages++ {
		for _, t := range d.tasks {
			t.CloseStages(stages, flow.Hops)
			if err := d.keep(t.Err()); err != nil {
				return err
			}
		}
	}
	return d.Commit()
}

func (d *Driver) closedForGood() bool { return len(d.tasks) > 0 && d.tasks[0].ClosedStages() > 0 }
