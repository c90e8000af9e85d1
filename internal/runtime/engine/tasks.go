package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// follow brings the session's tasks in line with the group's latest word. Tasks that stay go on
// processing, but for the pause of one commit if others leave.
func (s *session) follow() error {
	grant, rebalancing, err := s.membership.take()
	if s.rebalancing = rebalancing; err != nil {
		return err
	}
	if grant != nil {
		if err := s.apply(grant); err != nil {
			return err
		}
	}
	s.publish()
	return nil
}

func (s *session) apply(grant *assign.Grant) error {
	if grant.Error != "" {
		return errors.New(grant.Error)
	}
	plan, err := s.Graph.Plan(s.settings.ApplicationID, grant.Partitions)
	if err != nil {
		return err
	}
	followed := slices.Concat(grant.Standby, grant.Warmup)
	for _, id := range slices.Concat(grant.Active, followed) {
		if id.Sub >= len(plan.Tasks) || id.Partition >= plan.Tasks[id.Sub] {
			return fmt.Errorf("the group's leader assigned task %s, which this topology does not have", id)
		}
	}
	// A task whose inputs have changed, as a pattern's do, is closed and started again.
	before := s.current
	ends := func(id assign.TaskID) bool {
		return !slices.Contains(grant.Active, id) ||
			(unwitnessed(s.Graph.Subs[id.Sub]) && before.Tasks[id.Sub] != plan.Tasks[id.Sub]) ||
			!slices.Equal(before.TaskPartitions(id.Sub, id.Partition), plan.TaskPartitions(id.Sub, id.Partition))
	}
	if err := s.release(ends, grant.Active); err != nil {
		return err
	}
	s.current, s.hosts = plan, grant.Hosts
	s.progress.setPlan(plan)
	for id, r := range s.replicas {
		if r.promoted && ends(id) || !slices.Contains(followed, id) && !slices.Contains(grant.Active, id) {
			r.cancel()
			<-r.done
			delete(s.replicas, id)
		}
	}
	if s.membership.keepOnly(grant.Active) {
		s.member.Rejoin() // Only now may the leader hand those tasks on.
	}
	for _, id := range slices.Concat(grant.Active, followed) {
		if s.runners[id] != nil {
			continue
		}
		if s.replicas[id] == nil {
			s.replicas[id] = newReplica(s, id)
		}
		s.replicas[id].assume(plan, slices.Contains(grant.Active, id), slices.Contains(grant.Warmup, id))
	}
	s.board.count(func(c *Counters) { c.Rebalances++ })
	s.log.Info("tasks assigned", "active", grant.Active, "standby", grant.Standby, "warming_up", grant.Warmup)
	return nil
}

// release commits and closes the running tasks that end. Those still active will start again.
func (s *session) release(ends func(assign.TaskID) bool, active []assign.TaskID) error {
	var ending []*runner
	for id, r := range s.runners {
		if ends(id) {
			ending = append(ending, r)
		}
	}
	if len(ending) == 0 {
		return nil
	}
	if err := s.commit(ends); err != nil {
		return err
	}
	if err := s.closeRunners(ending); err != nil {
		return err
	}
	for _, r := range ending {
		delete(s.runners, r.id)
	}
	s.publish()
	for _, r := range ending {
		for _, spec := range s.Graph.Subs[r.id.Sub].Stores {
			// With no changelog, there is no telling what a later owner adds.
			if spec.NoChangelog && !slices.Contains(active, r.id) {
				if err := s.db.Drop(state.ID{Store: spec.Name, Partition: r.id.Partition}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// closeRunners closes tasks that the pool no longer runs. It fails if a processor will not close.
func (s *session) closeRunners(runners []*runner) error {
	for _, r := range runners {
		var closing sync.WaitGroup
		if closing.Go(r.close); !awaitCallbacks(s.hard, s.settings.maxStep, &closing) {
			return fmt.Errorf("%w: task %s, which reads %v, did not close within max.poll.interval.ms or the stop timeout; give slow calls in OnClose a timeout",
				errStuck, r.id, r.inputs)
		}
	}
	return nil
}

// activate runs a task whose replica has caught up.
func (s *session) activate(from *replica) {
	<-from.done
	delete(s.replicas, from.id)
	r := newRunner(s, from)
	s.runners[r.id] = r
	s.rejects.prolong()
	s.progress.add(r)
	s.pool.add(r)
	r.subscribe()
	s.publish()
}

// publish shows the session's tasks and phase to other goroutines.
func (s *session) publish() {
	s.board.show(s)
	s.board.setPhase(s.phase())
	await.Signal(s.progress.news)
}

func (s *session) phase() Phase {
	for _, r := range s.replicas {
		if r.promoted {
			return Loading
		}
	}
	if s.rebalancing || s.current == nil {
		return Rebalancing
	}
	return Running
}
