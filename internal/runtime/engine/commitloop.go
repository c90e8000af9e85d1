package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/sched"
	"github.com/freshet-go/freshet/internal/runtime/status"
)

// largeCommit is the size from which a commit's own bytes may be why it was slow.
const largeCommit = 256 << 10

// commitLoop takes sealed tasks from the pool to the committer, at each interval and when one is due.
type commitLoop struct {
	ctx       context.Context
	fail      func(error)
	pool      *sched.Pool[*active.Sealed]
	committer *commit.Committer
	recorder  *status.Recorder
	search    *commit.Search
	again     recommitter
	holds     *manifest.Holds
	// timeout bounds one commit.
	interval, timeout, transactionTimeout time.Duration
	// committed hears of each batch of a commit, and retired of the tasks whose last it was.
	committed func(*commit.Batch)
	retired   func([]*active.Task)

	running sync.WaitGroup
	// These may be read after wait.
	worked, outlivedTransaction bool
}

func (l *commitLoop) start() {
	l.running.Go(func() { l.holds.Run(l.ctx) })
	l.running.Go(func() {
		// With an interval of 0 the workers ask for each commit, and the ticks only back them up.
		ticks := time.NewTicker(cmp.Or(l.interval, time.Second))
		defer ticks.Stop()
		for l.ctx.Err() == nil {
			select {
			case <-l.ctx.Done():
				return
			case <-ticks.C:
			case <-l.pool.Due():
			}
			l.holds.Wait(l.ctx)
			l.round()
			l.again.repeat(l.ctx, l.timeout)
		}
	})
}

// wait returns once the loop has ended, which it does with its context.
func (l *commitLoop) wait() { l.running.Wait() }

func (l *commitLoop) round() {
	began := time.Now()
	var batches []*commit.Batch
	var work []status.Work
	var retired []*active.Task
	var bytes int64
	sealed := l.pool.Seal()
	for _, s := range sealed {
		if s.Batch != nil {
			batches, work, bytes = append(batches, s.Batch), append(work, s.Work), bytes+s.Batch.Bytes
		}
		if s.Retired {
			retired = append(retired, s.From)
		}
	}
	if len(batches) > 0 {
		if l.commit(batches...) != nil {
			// Records that are sent singly make even a small commit slow.
			l.outlivedTransaction = (bytes >= largeCommit || l.search.Active()) && time.Since(began) >= l.transactionTimeout
			return
		}
		l.worked = true
		l.holds.Committed()
		l.recorder.Committed(time.Since(began), work)
	}
	for _, b := range batches {
		l.committed(b)
	}
	for _, s := range sealed {
		if l.again.note(s); s.Batch != nil {
			s.From.SetApplied(s.Batch.Offsets)
		}
	}
	if l.pool.Committed(); len(retired) > 0 {
		l.retired(retired)
	}
}

// commit may be called beside the loop. An error has ended the session.
func (l *commitLoop) commit(batches ...*commit.Batch) error {
	ctx, cancel := context.WithTimeoutCause(l.ctx, l.timeout, failure.Transient(fmt.Errorf("a commit took over %s", l.timeout)))
	defer cancel()
	defer l.recorder.Expect("a commit", l.timeout+farewellsTime)()
	err := l.committer.Commit(ctx, batches...)
	if err != nil {
		l.fail(err)
	}
	return err
}
