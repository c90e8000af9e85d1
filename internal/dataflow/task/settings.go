package task

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/config"
)

// Settings are the parts of an app's configuration that tasks act on.
type Settings struct {
	ApplicationID string
	// CacheBytes bounds the task's caches; 0 turns them off.
	CacheBytes int64
	// MaxIdle is max.task.idle.ms.
	MaxIdle int64
	// MaxAhead, if positive, is how far past the wall clock an event time may be, in milliseconds.
	MaxAhead int64
	// AdditionalRetention is windowstore.changelog.additional.retention.ms.
	AdditionalRetention int64
	// AlignAll makes alignment apply to every outside input.
	AlignAll bool
	// MaxRecordBytes bounds an output record's key, value and headers together.
	MaxRecordBytes  int
	Policies        [stages]Policy
	DeadLetterTopic string
	// CommitWait is how long a commit can wait for calls in flight, and CommitWaitName says why.
	CommitWait     time.Duration
	CommitWaitName string
}

// recordOverhead covers the batch header and one record's framing.
const recordOverhead = 100

// SettingsFrom reads them from an app's configuration.
func SettingsFrom(cfg *config.Config) Settings {
	v := cfg.Streams()
	wait := cfg.MainConsumer().Duration(config.MaxPollIntervalMs)
	why := fmt.Sprintf("max.poll.interval.ms=%d", wait.Milliseconds())
	return Settings{
		CommitWait: wait, CommitWaitName: why,
		ApplicationID:       v.String(config.ApplicationID),
		CacheBytes:          v.Int(config.StatestoreCacheMaxBytes),
		MaxIdle:             v.Int(config.MaxTaskIdleMs),
		MaxAhead:            v.Int(config.EventTimeAfterMaxMs),
		AdditionalRetention: v.Int(config.WindowstoreChangelogAdditionalRetentionMs),
		MaxRecordBytes:      int(cfg.Producer().Int(config.MaxRequestSize)) - recordOverhead,
		Policies: [stages]Policy{
			Decoding:   Policy(v.String(config.ErrorsDecodePolicy)),
			Processing: Policy(v.String(config.ErrorsProcessingPolicy)),
			Producing:  Policy(v.String(config.ErrorsProducePolicy)),
		},
		DeadLetterTopic: v.String(config.ErrorsDeadLetterQueueTopicName),
	}
}

// MaySkip reports whether a task can outlive a failed callback or serde.
func (s *Settings) MaySkip() bool {
	return s.Policies[Processing] != PolicyFail || s.Policies[Producing] != PolicyFail
}
