package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/active"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/standby"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// choreInterval is the time between looks at the disk and at whether the instance idles.
const choreInterval = time.Second

// taskSet holds a session's tasks and replicas. Its one goroutine turns what happens into the
// controller's events, and takes the controller's actions.
type taskSet struct {
	controller *controller
	member     *cluster.Member
	recorder   *status.Recorder
	local      *localTasks
	running    *active.Env
	following  *standby.Env
	strays     strays
	outages    *outageWatch
	// admitted is called at each grant, before its stores are opened.
	admitted func(*graph.Plan) error

	tasks    map[assign.TaskID]*active.Task
	replicas map[assign.TaskID]*runningReplica
	events   chan event
	// replaying counts the replicas' goroutines, and closing those that close tasks.
	replaying, closing sync.WaitGroup
	// idled is set once there has been a moment with nothing to do.
	idled bool
	// logged is the share of the last grant, or nil before the first.
	logged *assign.Share
}

type runningReplica struct {
	*standby.Replica
	cancel context.CancelFunc
	done   chan struct{}
	result standby.Restored // once it has sent its restored event
}

func newTaskSet(member *cluster.Member, recorder *status.Recorder, local *localTasks, running *active.Env, following *standby.Env) *taskSet {
	return &taskSet{
		controller: newController(running.Graph), member: member, recorder: recorder, local: local, running: running, following: following,
		strays: strays{graph: running.Graph, delay: following.Cluster.Config.Streams().Duration(config.StateCleanupDelayMs)},
		tasks:  map[assign.TaskID]*active.Task{}, replicas: map[assign.TaskID]*runningReplica{}, events: make(chan event),
	}
}

// run returns nil once stop has ended and every task has committed and closed.
func (s *taskSet) run(stop <-chan struct{}) error {
	chores := time.NewTicker(choreInterval)
	defer chores.Stop()
	for ctx := s.running.Context; ctx.Err() == nil; {
		var e event
		var err error
		select {
		case <-ctx.Done():
		case <-stop:
			e, stop = stopping{}, nil
		case e = <-s.events:
		case <-s.member.Changed():
			e, err = s.readGroup()
		case now := <-chores.C:
			err = s.doChores(now)
		}
		if err != nil {
			return err
		} else if e == nil {
			continue
		}
		if finished, err := s.handle(e); finished || err != nil {
			return err
		}
	}
	return context.Cause(s.running.Context)
}

func (s *taskSet) readGroup() (event, error) {
	grant, rebalancing, err := s.member.Take()
	if s.controller.stopping {
		return nil, nil // The tasks are still claimed, and close whatever the group says.
	}
	if grant != nil && err == nil {
		err = s.admitted(grant.Plan)
		s.outages.checkSinks(s.running.Context)
		s.running.Poller.SetPlan(grant.Plan)
		s.recorder.Rebalanced(grant.Reason)
		s.logShare(grant.Share)
	}
	return groupChanged{grant, rebalancing}, err
}

func (s *taskSet) logShare(share assign.Share) {
	level, message := slog.LevelInfo, "tasks assigned"
	if last := s.logged; last != nil && slices.Equal(last.Active, share.Active) && slices.Equal(last.Standby, share.Standby) && slices.Equal(last.Warmup, share.Warmup) {
		level, message = slog.LevelDebug, "tasks unchanged"
	}
	s.logged = &share
	s.running.Logger.Log(s.running.Context, level, message, "active", share.Active, "standby", share.Standby, "warming_up", share.Warmup)
}

func (s *taskSet) handle(e event) (finished bool, err error) {
	if gone, ok := e.(closed); ok {
		for _, id := range gone.ids {
			delete(s.tasks, id)
			delete(s.replicas, id)
		}
		s.publish() // Queries must have let go before the state is dropped or wiped.
	}
	for _, a := range s.controller.handle(e) {
		if a.verb == finish {
			return true, nil
		}
		if err := s.take(a); err != nil {
			return false, err
		}
	}
	s.publish()
	s.outages.follow(s.controller.tasks)
	phase := s.controller.phase()
	// Only the engine can say that it is stopping, as another session may yet follow this one.
	if s.local.running.Store(phase == status.Running); phase != status.Stopping {
		s.recorder.SetPhase(phase)
	}
	s.running.Poller.Prompt()
	return false, nil
}

func (s *taskSet) take(a action) error {
	switch a.verb {
	case claimOnly:
		s.member.KeepOnly(a.ids)
		return nil
	case stopReplicas:
		s.stopReplicas(a.ids)
		return nil
	case retireTasks:
		defer s.running.Pool.RequestCommit()
	default:
	}
	for _, id := range a.ids {
		switch a.verb {
		case startReplicas:
			s.startReplica(id)
		case warmReplicas, followReplicas:
			s.replicas[id].SetWarming(a.verb == warmReplicas)
		case promoteReplicas:
			s.replicas[id].Promote(s.controller.grant.Plan)
		case activateTasks:
			s.running.Search.Prolong()
			s.tasks[id] = active.Start(s.running, s.replicas[id].result)
			delete(s.replicas, id)
		case retireTasks:
			s.tasks[id].Retire()
		case dropUnlogged:
			if err := s.dropUnlogged(id); err != nil {
				return err
			}
		default:
		}
	}
	return nil
}

func (s *taskSet) send(ctx context.Context, e event) {
	select {
	case s.events <- e:
	case <-ctx.Done():
	}
}

func (s *taskSet) startReplica(id assign.TaskID) {
	ctx, cancel := context.WithCancel(s.running.Context)
	r := &runningReplica{Replica: standby.New(s.following, id, s.controller.grant.Plan), cancel: cancel, done: make(chan struct{})}
	s.replicas[id] = r
	s.replaying.Go(func() {
		defer close(r.done)
		defer cancel()
		var err error
		if r.result, err = r.Run(ctx); err == nil {
			s.send(ctx, restored{id})
		} else if ctx.Err() == nil {
			s.running.Fail(err)
		}
	})
}

func (s *taskSet) stopReplicas(ids []assign.TaskID) {
	var ending []chan struct{}
	for _, id := range ids {
		s.replicas[id].cancel()
		ending = append(ending, s.replicas[id].done)
	}
	s.replaying.Go(func() {
		for _, done := range ending {
			<-done
		}
		s.send(s.running.Context, closed{ids})
	})
}

// close takes tasks that have made their last commit. Any goroutine may call it.
func (s *taskSet) close(tasks []*active.Task) {
	s.closing.Go(func() {
		var ids []assign.TaskID
		for _, t := range tasks {
			t.Close()
			ids = append(ids, t.ID())
		}
		s.send(s.running.Context, closed{ids})
	})
}

func (s *taskSet) dropUnlogged(id assign.TaskID) (err error) {
	for _, spec := range s.running.Graph.StoresOf(id.Sub) {
		if spec.NoChangelog {
			err = errors.Join(err, s.following.DB.Drop(state.ID{Store: spec.Name, Partition: id.Partition}))
		}
	}
	return err
}

func (s *taskSet) publish() {
	holders := make(map[assign.TaskID]status.Holder, len(s.tasks)+len(s.replicas))
	for id, t := range s.tasks {
		holders[id] = t
	}
	for id, r := range s.replicas {
		holders[id] = r.Replica
	}
	s.recorder.SetAssignment(status.Assignment{Plan: s.controller.grant.Plan, Hosts: s.controller.grant.Hosts, Tasks: holders})
}

func (s *taskSet) doChores(now time.Time) error {
	db, pool := s.following.DB, s.running.Pool
	switch s.controller.phase() {
	case status.Restoring:
		s.running.Search.Prolong()
	case status.Running:
		s.idled = s.idled || ((pool.Paused() || pool.CaughtUp()) && !pool.Uncommitted())
		held, err := db.List()
		for _, id := range s.strays.due(held, s.controller.holds, now) {
			s.running.Logger.Info("deleting local state that no task here uses", "store", id.Store, "partition", id.Partition)
			err = errors.Join(err, db.Drop(id))
		}
		return cmp.Or(db.Err(), err)
	default:
	}
	return db.Err()
}

// windingUp reports whether the tasks have been told to stop, and some have yet to.
func (s *taskSet) windingUp() bool { return s.controller.stopping && len(s.tasks) > 0 }
