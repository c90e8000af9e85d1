package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/freshet-go/freshet/config"
)

const (
	applicationID  = "app"
	sessionTimeout = 6 * time.Second
	stopTimeout    = 20 * time.Second
	tombstoneLife  = 2 * time.Second
	// faultTime is how long faults strike. After that the app has recoveryTime to finish its work.
	faultTime    = time.Minute
	recoveryTime = 3 * time.Minute
)

// scenario is what a seed decides before a run starts.
type scenario struct {
	random          *rand.Rand
	app             app
	exactlyOnce     bool
	oldTransactions bool
	staticMembers   bool
	inMemory        bool
	partitions      int32
	machines        int
	backlog         time.Duration
	faultGap        time.Duration // the mean time between faults
	lossy           bool          // a fault destroys what the app needs
	smallMessages   bool          // the output topics take little at a time, and the app may not read their settings
	inputChange     inputChange
	laggard         int32 // the one node that can be behind on topics
	settings        config.Map
	database        *database
}

func newScenario(seed, run uint64) scenario {
	r := rand.New(rand.NewPCG(seed, run))
	s := scenario{
		random: r, database: &database{checkpoints: map[string]string{}},
		// Any 20 runs in a row have each app under each guarantee.
		app: apps[run%uint64(len(apps))], exactlyOnce: run%5 != 4,
		oldTransactions: r.IntN(4) == 0, staticMembers: r.IntN(6) == 0, inMemory: r.IntN(6) == 0,
		partitions: pick[int32](r, 2, 3, 4), machines: pick(r, 2, 2, 3),
		backlog:  pick(r, 0, 10*time.Second, 30*time.Second),
		faultGap: pick[time.Duration](r, 60, 150, 300) * time.Millisecond,
		lossy:    r.IntN(5) == 0, inputChange: pick(r, inputExpires, inputDiverges, inputIsRemade), laggard: r.Int32N(3),
	}
	s.smallMessages = r.IntN(6) == 0 && (s.exactlyOnce || !s.app.lists) // Repeats could outgrow any limit.
	s.settings = config.Map{
		config.ProcessingGuarantee:                      "exactly_once_v2",
		config.CommitIntervalMs:                         pick(r, 100, 300, 1000),
		config.NumStandbyReplicas:                       pick(r, 0, 1),
		config.NumStreamThreads:                         pick(r, 1, 2, 4),
		config.AcceptableRecoveryLag:                    pick(r, 10, 10_000),
		config.RequestTimeoutMs:                         pick(r, 2000, 5000, 30_000),
		config.TaskTimeoutMs:                            pick(r, 15_000, 300_000, 300_000),
		"statestore.cache.max.bytes":                    pick(r, 0, 4096, 1<<20),
		"state.cleanup.delay.ms":                        pick(r, 2000, 600_000),
		"max.partition.fetch.bytes":                     pick(r, 512, 1<<20),
		"fetch.max.wait.ms":                             pick(r, 100, 500, 500),
		"repartition.purge.interval.ms":                 3000,
		"windowstore.changelog.additional.retention.ms": pick(r, 0, 86_400_000),
		"session.timeout.ms":                            sessionTimeout,
		config.MetadataMaxAgeMs:                         pick(r, 3000, 300_000),
		config.MaxPollIntervalMs:                        60_000,
		config.MemoryMaxBytes:                           64 << 20,
	}
	if s.app.name == "bank" {
		s.settings[config.ErrorsDeadLetterQueueTopicName] = "refused"
		s.settings[config.ErrorsDecodePolicy], s.settings[config.ErrorsProcessingPolicy] = config.PolicyFail, config.PolicyFail
	}
	if !s.smallMessages { // An app that may not read this setting takes it for the default.
		s.settings["topic.delete.retention.ms"] = tombstoneLife.Milliseconds()
	}
	if !s.exactlyOnce {
		s.settings[config.ProcessingGuarantee], s.settings["isolation.level"] = "at_least_once", "read_committed"
	}
	return s
}

func (s scenario) String() string {
	return fmt.Sprintf("%s on %d machines and %d partitions, backlog=%s fault-gap=%s kafka-3.9=%t static-members=%t in-memory=%t small-messages=%t %v",
		s.app.name, s.machines, s.partitions, s.backlog, s.faultGap, s.oldTransactions, s.staticMembers, s.inMemory, s.smallMessages, map[string]any(s.settings))
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
