package engine

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/global"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// Phase is where an engine is in its life.
type Phase int

// The phases. The three after Created follow one another in any order; the rest only in this one.
const (
	Created Phase = iota
	Rebalancing
	Loading
	Running
	Stopping
	Stopped
	Failed
)

func (p Phase) String() string {
	return [...]string{"created", "rebalancing", "restoring", "running", "stopping", "stopped", "failed"}[p]
}

// maxNotes is how many recent errors are kept.
const maxNotes = 20

// board is what an engine shows to other goroutines.
type board struct {
	log     *slog.Logger
	onPhase func(from, to Phase)
	paused  atomic.Bool
	// phaseMu keeps the listener's calls in order.
	phaseMu sync.Mutex
	phase   atomic.Int32

	routerOnce sync.Once
	router     *query.Router

	mu       sync.Mutex
	begun    bool
	counters Counters
	notes    []Note
	view     view
	tally    tally
}

// view is a copy of what the running session holds. Its maps are never changed.
type view struct {
	db       *state.DB
	process  string
	globals  *global.Manager
	pool     *pool
	plan     *graph.Plan
	hosts    []assign.Host
	runners  map[assign.TaskID]*runner
	replicas map[assign.TaskID]*replica
	promoted map[assign.TaskID]bool
}

func (b *board) begin() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	first := !b.begun
	b.begun = true
	return first
}

func (b *board) currentPhase() Phase { return Phase(b.phase.Load()) }

func (b *board) setPhase(to Phase) {
	b.phaseMu.Lock()
	defer b.phaseMu.Unlock()
	from := b.currentPhase()
	if to == from || (from >= Stopping && to < from) {
		return
	}
	b.phase.Store(int32(to))
	if b.log.Debug("state changed", "from", from.String(), "to", to.String()); b.onPhase != nil {
		b.onPhase(from, to)
	}
}

func (b *board) attach(db *state.DB, globals *global.Manager) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.view.globals; old != nil {
		b.tally.GlobalRetries += old.Retries()
	}
	if b.view = (view{db: db, globals: globals}); db != nil {
		b.view.process = db.ProcessID().String()
	}
}

// show copies the session's tasks, on its goroutine. Nil means that there is no session.
func (b *board) show(s *session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tally.catchUp(b.view.runners)
	defer func() { b.tally.keepOnly(b.view.runners) }()
	if b.view = (view{db: b.view.db, process: b.view.process, globals: b.view.globals}); s == nil {
		return
	}
	v := &b.view
	v.pool, v.plan, v.hosts, v.runners, v.replicas = s.pool, s.current, s.hosts, maps.Clone(s.runners), maps.Clone(s.replicas)
	v.promoted = map[assign.TaskID]bool{}
	for id, r := range s.replicas {
		v.promoted[id] = r.promoted
	}
}

func (b *board) current() view {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.view
}

func (b *board) count(change func(*Counters)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.counters)
}

// committed counts a commit, whose totals add adds.
func (b *board) committed(took time.Duration, add func(*Counters)) {
	b.count(func(c *Counters) {
		c.Commits, c.CommitTime = c.Commits+1, c.CommitTime+took
		add(c)
		b.tally.noteCommit(took, b.view.runners)
	})
}

func (b *board) note(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.notes = append(b.notes, Note{time.Now(), err}); len(b.notes) > maxNotes {
		b.notes = slices.Delete(b.notes, 0, 1)
	}
}

func (b *board) recovering(err error) {
	b.note(err)
	b.count(func(c *Counters) { c.Recoveries, c.RecoveredAt = c.Recoveries+1, time.Now() })
	b.setPhase(Rebalancing)
}

// Phase returns where the engine is in its life.
func (e *Engine) Phase() Phase { return e.board.currentPhase() }

// SetPaused stops or resumes processing and timers. The instance keeps its tasks, and goes on
// committing and restoring.
func (e *Engine) SetPaused(paused bool) {
	e.board.paused.Store(paused)
	if p := e.board.current().pool; p != nil {
		p.update(func() {})
	}
}
