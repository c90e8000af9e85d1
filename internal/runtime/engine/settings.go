package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/budget"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// leastTimeout leaves a healthy cluster time to answer, even with task.timeout.ms=0.
const leastTimeout = 2 * time.Second

type settings struct {
	task.Settings
	assign                assign.Settings
	exactlyOnce, stateful bool
	threads               int
	// callTimeout bounds one call to the cluster, and maxStep one run of a user's code.
	commitInterval, taskTimeout, callTimeout, maxStep time.Duration
	alignSpan                                         time.Duration
	memory                                            budget.Shares
	internal                                          map[string]bool // the names of the internal topics
	ownClientID                                       string          // client.id, if the user has set it
}

func settingsFrom(o Options) (settings, error) {
	cfg, g, v := o.Config, o.Graph, o.Config.Streams()
	s := settings{
		Settings: task.SettingsFrom(cfg),
		assign: assign.Settings{
			Standbys: int(v.Int(config.NumStandbyReplicas)), MaxWarmups: int(v.Int(config.MaxWarmupReplicas)),
			AcceptableLag: v.Int(config.AcceptableRecoveryLag),
		},
		exactlyOnce:    v.String(config.ProcessingGuarantee) == config.ExactlyOnceV2,
		stateful:       len(g.Globals) > 0 || slices.ContainsFunc(g.Subs, func(sub *graph.Sub) bool { return len(sub.Stores) > 0 }),
		threads:        int(v.Int(config.NumStreamThreads)),
		commitInterval: v.Duration(config.CommitIntervalMs),
		taskTimeout:    v.Duration(config.TaskTimeoutMs),
		maxStep:        cfg.MainConsumer().Duration(config.MaxPollIntervalMs),
		alignSpan:      o.AlignSpan,
	}
	s.Decide = g.Decide
	if s.ApplicationID == "" {
		return s, errors.New("application.id is not set: make the settings with config.New")
	}
	if v.IsSet(config.ClientID) {
		s.ownClientID = v.String(config.ClientID)
	}
	s.AlignAll = o.AlignSpan > 0
	s.callTimeout = max(min(cfg.Admin().Duration(config.DefaultAPITimeoutMs), s.taskTimeout), leastTimeout)
	s.memory = budget.Split(v.Int(config.MemoryMaxBytes), s.CacheBytes, cfg.Producer().Int(config.BufferMemory))
	err := errors.Join(s.checkTopics(cfg, g), g.CheckCalls(s.Settings), checkStoreNames(g, o.EmptyState.Stores))
	return s, err
}

func checkStoreNames(g *graph.Graph, names []string) error {
	for _, name := range names {
		if _, sub := g.Store(name); sub == nil {
			return fmt.Errorf("AllowEmptyState names %q, but the topology has no such store, or only a global one: Topology.Describe lists the names", name)
		}
	}
	return nil
}

func (s *settings) checkTopics(cfg *config.Config, g *graph.Graph) error {
	var errs []error
	topics := cluster.InternalTopics(g, s.ApplicationID)
	s.internal = map[string]bool{}
	for _, name := range topics {
		s.internal[name] = true
		if err := graph.CheckName(name); err != nil {
			errs = append(errs, fmt.Errorf("an internal topic's %w; shorten it or application.id", err))
		}
		if manifest.IsTopic(name) {
			errs = append(errs, fmt.Errorf("the changelog %s would be taken for an app's record: give its store another name", name))
		}
	}
	if len(topics) > 0 && cfg.Producer().Int(config.Acks) == 0 {
		errs = append(errs, fmt.Errorf("acks=0 could silently lose records of the internal topic %s: set acks to all or 1", topics[0]))
	}
	return errors.Join(errs...)
}

// commitTimeout bounds one commit.
func (s *settings) commitTimeout(transactionTimeout time.Duration) time.Duration {
	timeout := max(s.taskTimeout, leastTimeout)
	if s.exactlyOnce {
		return min(timeout, transactionTimeout+leastTimeout)
	}
	return timeout
}

// processName stays the same across restarts on one state directory.
func (s *settings) processName(db *state.DB) string {
	return s.ApplicationID + "-" + db.ProcessID().String()
}

// clientID names one of the instance's clients.
func (s *settings) clientID(db *state.DB, role string) string {
	return cmp.Or(s.ownClientID, s.processName(db)) + "-" + role
}
