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
	// MaxRecordBytes bounds a changelog record's key, value and headers together. It leaves room for framing.
	MaxRecordBytes  int
	Policies        [stages]Policy
	DeadLetterTopic string
	// Decide, if set, comes before Policies. It is the topology's.
	Decide Decider
	// DeadLetterBytes, if positive, is the size of the largest record that this topic takes.
	DeadLetterBytes int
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
		MaxRecordBytes:      int(min(cfg.Producer().Int(config.MaxRequestSize), cfg.Producer().Int(config.BufferMemory))) - recordOverhead,
		Policies: [stages]Policy{
			Decoding:   Policy(v.String(config.ErrorsDecodePolicy)),
			Processing: Policy(v.String(config.ErrorsProcessingPolicy)),
			Producing:  Policy(v.String(config.ErrorsProducePolicy)),
		},
		DeadLetterTopic: v.String(config.ErrorsDeadLetterQueueTopicName),
	}
}

// maxSendBytes is the size of the largest record, with its framing, that the producer takes.
func (s *Settings) maxSendBytes() int { return s.MaxRecordBytes + recordOverhead }

// MaySkip reports whether a task can outlive a failed callback or serde.
func (s *Settings) MaySkip() bool {
	return s.Decide != nil || s.Policies[Processing] != PolicyFail || s.Policies[Producing] != PolicyFail
}
