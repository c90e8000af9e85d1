package task

import "github.com/freshet-go/freshet/config"

// Settings are the parts of an app's configuration that tasks act on.
type Settings struct {
	ApplicationID string
	// CacheBytes bounds the task's caches; 0 turns them off.
	CacheBytes int64
	// MaxIdle is max.task.idle.ms.
	MaxIdle int64
	// MaxRecordBytes bounds an output record's key, value and headers together.
	MaxRecordBytes  int
	Policies        [stages]Policy
	DeadLetterTopic string
}

// recordOverhead covers the batch header and one record's framing.
const recordOverhead = 100

// SettingsFrom reads them from an app's configuration.
func SettingsFrom(cfg *config.Config) Settings {
	v := cfg.Streams()
	return Settings{
		ApplicationID:  v.String("application.id"),
		CacheBytes:     v.Int("statestore.cache.max.bytes"),
		MaxIdle:        v.Int("max.task.idle.ms"),
		MaxRecordBytes: int(cfg.Producer().Int("max.request.size")) - recordOverhead,
		Policies: [stages]Policy{
			Decoding:   Policy(v.String("errors.decode.policy")),
			Processing: Policy(v.String("errors.processing.policy")),
			Producing:  Policy(v.String("errors.produce.policy")),
		},
		DeadLetterTopic: v.String("errors.dead.letter.queue.topic.name"),
	}
}

// MaySkip reports whether a task can outlive a failed callback or serde.
func (s *Settings) MaySkip() bool {
	return s.Policies[Processing] != PolicyFail || s.Policies[Producing] != PolicyFail
}
