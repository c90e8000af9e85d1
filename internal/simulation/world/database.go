package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// database is a transactional table with checkpoints. The model reads its rows as the topic "booked".
type database struct {
	// outage, while set, is told of each call, which then fails.
	outage atomic.Pointer[func()]
	// trap, if set, stands in for the next write.
	trap atomic.Pointer[func(write func() error) error]

	mu          sync.Mutex // never held while time passes
	rows        []check.Record
	checkpoints map[string]string
}

func (db *database) committed() []check.Record {
	db.mu.Lock()
	defer db.mu.Unlock()
	return slices.Clone(db.rows)
}

func (db *database) commit(b streams.Batch[string, string]) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.checkpoints[b.ID] != b.From {
		return errors.New("the checkpoint has changed")
	}
	if slices.ContainsFunc(b.Records, func(r text) bool { return check.Refused(r.Key) }) {
		return fmt.Errorf("%w: a constraint is violated", streams.ErrRefused)
	}
	for _, r := range b.Records {
		db.rows = append(db.rows, check.Record{Topic: "booked", Key: r.Key, Value: r.Value})
	}
	db.checkpoints[b.ID] = b.To
	return nil
}

// connection is one process's way to the database. call stalls while that is paused, and fails once it is gone.
type connection struct {
	*database
	call func() error
}

var errNoAnswer = serde.Outage(errors.New("the simulated database has not answered"))

// cross is the way of a request or an answer.
func (c connection) cross() error {
	time.Sleep(rand.N(10 * ms))
	if met := c.outage.Load(); met != nil {
		(*met)()
		return errNoAnswer
	}
	return c.call()
}

func (c connection) Checkpoint(_ context.Context, id string) (string, error) {
	if err := c.cross(); err != nil {
		return "", err
	}
	c.mu.Lock()
	text := c.checkpoints[id]
	c.mu.Unlock()
	return text, c.cross()
}

func (c connection) Write(_ context.Context, b streams.Batch[string, string]) error {
	if err := c.cross(); err != nil {
		return err
	}
	b.Records = slices.Clone(b.Records) // A late write outlasts the call.
	write := func() error { return c.commit(b) }
	if trap := c.trap.Swap(nil); trap != nil {
		return (*trap)(write)
	}
	if err := write(); err != nil {
		return err
	}
	return c.cross()
}

func databaseDown(s *strike) {
	if s.database.outage.CompareAndSwap(nil, new(func() { s.struck() })) {
		s.later(s.between(50*ms, 10*time.Second), func() { s.database.outage.Store(nil) })
	}
}

// onWrite has a fault act in the next write to the database, which then gives no answer.
func onWrite(act func(s *strike, write func() error)) func(*strike) {
	return func(s *strike) {
		trap := new(func(write func() error) error {
			s.struck()
			act(s, write)
			return errNoAnswer
		})
		if s.database.trap.CompareAndSwap(nil, trap) {
			s.later(s.patience, func() { s.database.trap.CompareAndSwap(trap, nil) })
		}
	}
}

func unansweredWrite(_ *strike, write func() error) { _ = write() }

// lateWrite lands after its retry, or after another instance has taken the task.
func lateWrite(s *strike, write func() error) {
	time.AfterFunc(s.between(5*ms, 15*time.Second), func() { _ = write() })
}
