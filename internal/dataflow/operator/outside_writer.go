package operator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/retry"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/serde"
)

const (
	// sinkCallTimeout ends a call to an outside system, which is then made again with half the records.
	sinkCallTimeout = 30 * time.Second
	// outageWarningInterval is the least time between two warnings of one outage.
	outageWarningInterval = 30 * time.Second
	// These bound a checkpoint.
	mostRefusals, mostReasonBytes = 128, 500
)

// checkpoint is what an outside system keeps, as JSON, for one partition of a sink's topic.
type checkpoint struct {
	// Offset follows the last record that is stored.
	Offset int64 `json:"offset"`
	// Owner is new for each task that starts. It keeps an earlier task from writing.
	Owner string `json:"owner"`
	// Refused has the records that were left out, and why, until Kafka has committed their dead letters.
	Refused map[int64]string `json:"refused,omitempty"`
}

// sinkWriter is a task's side of the conversation with an outside system. Each write moves the checkpoint
// on from the value last seen, so after any failure the checkpoint tells what has become of it.
type sinkWriter struct {
	op        *task.Op // only for its name, logger and Wake
	system    Outside
	id, owner string
	// least is the offset that Kafka's commit says the system has.
	least int64

	claimed bool
	// text is the checkpoint as last seen, unless it is in doubt.
	text    string
	inDoubt bool
	offset  int64
	refused map[int64]string
	// limit bounds the records of a write. Halving it finds a refused one, or a size that the system's own limits allow.
	limit int

	outage atomic.Pointer[string]
}

// turnResult has an error that ends the task, or else why the batch's next record was refused.
type turnResult struct {
	written      int
	refusal, err error
}

func newSinkWriter(op *task.Op, system Outside, id string, least int64) *sinkWriter {
	return &sinkWriter{op: op, system: system, id: id, owner: rand.Text()[:16], least: least, inDoubt: true, refused: map[int64]string{}, limit: math.MaxInt32}
}

var errFenced = serde.Outage(errors.New("another instance has taken the partition over, or its checkpoint has gone back"))

// takeTurn claims the partition, or else writes some of the batch, or finds that its next record is
// refused. It waits an outage out, except in the test driver.
func (w *sinkWriter) takeTurn(ctx context.Context, b *sinkBatch) turnResult {
	waits := retry.Policy{Wait: 50 * time.Millisecond, MaxWait: 3 * time.Second}.Waits()
	var warned time.Time
	for {
		r := w.attempt(ctx, b)
		if !errors.Is(r.err, serde.ErrOutage) || errors.Is(r.err, errFenced) || w.op.Wake == nil || ctx.Err() != nil {
			if w.outage.Swap(nil) != nil && r.err == nil {
				w.op.Logger.Info("a sink's outage has ended", "operator", w.op.Name)
			}
			return r
		}
		w.outage.Store(new(r.err.Error()))
		w.op.Wake() // so that the status says why
		if time.Since(warned) >= outageWarningInterval {
			warned = time.Now()
			w.op.Logger.Warn("a sink waits for an outage to end, and its records wait in Kafka", "operator", w.op.Name, "error", r.err)
		}
		if !await.Sleep(ctx, waits.NextBackOff()) {
			return turnResult{err: context.Cause(ctx)}
		}
	}
}

func (w *sinkWriter) attempt(ctx context.Context, b *sinkBatch) turnResult {
	for failure, n := error(nil), 0; ; {
		if w.inDoubt {
			before, claimed := w.text, w.claimed
			if err := w.load(ctx); err != nil {
				return turnResult{err: err}
			}
			if w.claimed && (!claimed || w.text != before) {
				return turnResult{written: w.passed(b)} // A write has landed after all.
			} else if w.text != before {
				failure = nil // Another task's write came before this one's claim.
			}
		}
		switch refused := errors.Is(failure, w.system.Refused) && !errors.Is(failure, serde.ErrOutage); {
		case refused && n == 1:
			return turnResult{refusal: failure}
		case failure != nil && (!refused || n == 0):
			return turnResult{err: failure}
		}
		if n = 0; w.claimed {
			n = min(w.limit, b.left())
		}
		if failure = w.write(ctx, b, n); failure == nil {
			w.limit = max(w.limit, 2*n)
			return turnResult{written: n}
		}
		if n > 0 {
			w.limit = max(1, n/2)
		}
		// Asking again at once would most likely only replace the cause.
		if errors.Is(failure, serde.ErrOutage) {
			return turnResult{err: failure}
		}
	}
}

// passed counts the batch's unfinished records that the checkpoint has passed.
func (w *sinkWriter) passed(b *sinkBatch) (n int) {
	for n < b.left() && b.offsets[b.next+n] < w.offset {
		n++
	}
	return n
}

// write stores the batch's next n records. With none, it claims the partition.
func (w *sinkWriter) write(ctx context.Context, b *sinkBatch, n int) error {
	to := checkpoint{Offset: w.offset, Owner: w.owner, Refused: w.refused}
	if n > 0 {
		to.Offset = b.offsets[b.next+n-1] + 1
	}
	text, err := json.Marshal(to)
	if err == nil {
		err = callSink(ctx, func(ctx context.Context) error {
			return b.records.Write(ctx, b.next, b.next+n, w.id, w.text, string(text))
		})
	}
	if w.inDoubt = err != nil; err == nil {
		w.claimed, w.text, w.offset = true, string(text), to.Offset
	}
	return err
}

// load reads the checkpoint.
func (w *sinkWriter) load(ctx context.Context) error {
	var text string
	if err := callSink(ctx, func(ctx context.Context) (err error) { text, err = w.system.Checkpoint(ctx, w.id); return err }); err != nil {
		return err
	}
	var found checkpoint
	if text != "" {
		if err := json.Unmarshal([]byte(text), &found); err != nil {
			return fmt.Errorf("the checkpoint %s is not as it was written: %w", w.id, err)
		}
	}
	switch {
	case w.claimed && (found.Owner != w.owner || found.Offset < w.offset):
		return errFenced
	case found.Offset < w.least:
		return fmt.Errorf("the sink has lost committed records: it had reached offset %d, and is now at %d, as when a database is restored from a backup or is another one; "+
			`restore it further, or to go on without those records set its checkpoint %s to {"offset":%[1]d}`, w.least, found.Offset, w.id)
	case !w.claimed:
		clear(w.refused)
		maps.Copy(w.refused, found.Refused)
	}
	w.claimed, w.text, w.offset, w.inDoubt = found.Owner == w.owner, text, found.Offset, false
	return nil
}

func (w *sinkWriter) noteRefusal(offset int64, reason error) {
	text := reason.Error()
	w.refused[offset] = strings.ToValidUTF8(text[:min(len(text), mostReasonBytes)], "?")
}

// forgetRefusals drops those before an offset that Kafka has committed.
func (w *sinkWriter) forgetRefusals(committed int64) {
	maps.DeleteFunc(w.refused, func(offset int64, _ string) bool { return offset < committed })
}

// callSink runs a user's code under the timeout.
func callSink(ctx context.Context, f func(context.Context) error) (err error) {
	limited, cancel := context.WithTimeout(ctx, sinkCallTimeout)
	defer cancel()
	defer codec.Recover(&err)
	if err = f(limited); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil && limited.Err() != nil {
		return serde.Outage(fmt.Errorf("no answer within %s: %w", sinkCallTimeout, err))
	}
	return err
}
