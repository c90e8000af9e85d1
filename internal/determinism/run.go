package main

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/testutil"
)

// patience is far beyond any run's time, even on a busy machine.
const patience = 2 * time.Minute

// run returns how the app's results under a schedule differ from the model's. An error, a panic
// and a run that never ends are differences too.
func run(m *model.Model, s schedule, watermarks bool) []string {
	done := make(chan []string, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- []string{fmt.Sprintf("panic: %v\n%s", p, debug.Stack())}
			}
		}()
		differences, err := drive(m, s, watermarks)
		if err != nil {
			differences = append(differences, "error: "+err.Error())
		}
		done <- differences
	}()
	select {
	case differences := <-done:
		return differences
	case <-time.After(patience):
		return []string{hung}
	}
}

const hung = "the run does not end"

func drive(m *model.Model, s schedule, watermarks bool) ([]string, error) {
	a, err := build(m)
	if err != nil {
		return nil, err
	}
	bridge.Graph(a.Topology).NoWatermarks = !watermarks
	d, err := testutil.NewDriver(a.Topology, s.options(m)...)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	o := newObserver(m, a, d)
	for i, instalment := range s.split(m) {
		if err := send(d, instalment); err != nil {
			return nil, err
		}
		if err := rescale(d, m, a, s.tasksIn(i)); err != nil {
			return nil, err
		}
		if err := d.Commit(); err != nil {
			return nil, err
		}
		if differences, err := o.compareSoFar(); err != nil || len(differences) > 0 {
			return append(differences, fmt.Sprintf("(after instalment %d, before CloseWindows)", i)), err
		}
	}
	if err := d.CloseWindows(); err != nil {
		return nil, err
	}
	return o.compareAll()
}

func send(d *testutil.Driver, instalment []message) error {
	for _, m := range instalment {
		r := record{Key: m.Key, Value: m.Value, Time: time.UnixMilli(m.Time), Headers: headers(m.Header), NullKey: m.Key == "", NullValue: m.Null}
		if err := testutil.Input(d, inputTopic(m.node)).SendRecord(r); err != nil {
			return err
		}
	}
	return nil
}
