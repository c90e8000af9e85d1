package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/budget"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

type settings struct {
	task.Settings
	assign         assign.Settings
	exactlyOnce    bool
	needsDisk      bool
	threads        int
	commitInterval time.Duration
	taskTimeout    time.Duration
	// patience bounds one call to the cluster, and commitTimeout one commit.
	patience, commitTimeout time.Duration
	maxStep                 time.Duration
	memory                  budget.Shares
	internal                map[string]bool // the names of the internal topics
}

func settingsFrom(cfg *config.Config, g *graph.Graph) (settings, error) {
	v := cfg.Streams()
	s := settings{
		Settings: task.SettingsFrom(cfg),
		assign: assign.Settings{
			Standbys: int(v.Int(config.NumStandbyReplicas)), MaxWarmups: int(v.Int(config.MaxWarmupReplicas)),
			AcceptableLag: v.Int(config.AcceptableRecoveryLag),
		},
		exactlyOnce:    v.String(config.ProcessingGuarantee) == config.ExactlyOnceV2,
		threads:        int(v.Int(config.NumStreamThreads)),
		commitInterval: v.Duration(config.CommitIntervalMs),
		taskTimeout:    v.Duration(config.TaskTimeoutMs),
		maxStep:        cfg.MainConsumer().Duration(config.MaxPollIntervalMs),
	}
	if s.ApplicationID == "" {
		return s, errors.New("application.id is not set: make the settings with config.New")
	}
	// Even task.timeout.ms=0 must leave a healthy cluster time to answer.
	const leastPatience = 2 * time.Second
	s.patience = max(min(cfg.Admin().Duration(config.DefaultAPITimeoutMs), s.taskTimeout), leastPatience)
	s.commitTimeout = max(s.taskTimeout, leastPatience)
	if s.exactlyOnce {
		s.commitTimeout = min(s.commitTimeout, cfg.Producer().Duration(config.TransactionTimeoutMs)+leastPatience)
	}

	s.memory = budget.Split(v.Int(config.MemoryMaxBytes), s.CacheBytes, cfg.Producer().Int(config.BufferMemory))

	s.needsDisk = s.exactlyOnce || len(g.Globals) > 0
	for _, sub := range g.Subs {
		s.needsDisk = s.needsDisk || len(sub.Stores) > 0
	}
	err := errors.Join(s.checkTopics(cfg, g), g.CheckCalls(s.Settings))
	return s, err
}

func (s *settings) checkTopics(cfg *config.Config, g *graph.Graph) error {
	var errs []error
	topics := internalTopics(g, s.ApplicationID)
	s.internal = map[string]bool{}
	for _, t := range topics {
		s.internal[t.name] = true
		if err := graph.CheckName(t.name); err != nil {
			errs = append(errs, fmt.Errorf("an internal topic's %w; shorten it or application.id", err))
		}
	}
	if len(topics) > 0 && cfg.Producer().Int(config.Acks) == 0 {
		errs = append(errs, fmt.Errorf("acks=0 could silently lose records of the internal topic %s: set acks to all or 1", topics[0].name))
	}
	return errors.Join(errs...)
}
