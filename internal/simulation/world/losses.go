package main

import (
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

// losses destroy what the app needs. One run in five has one. Each records its harm, but only if
// committed records are really gone.
var losses = []fault{
	{"loss: a changelog is deleted, or made again", 1, deleteChangelog},
	{"loss: a changelog expires", 1, expireChangelog},
	{"loss: a changelog is truncated", 1, truncateChangelog},
	{"loss: input expires unprocessed", 1, expireUnprocessed},
}

// destroy tries losses until one strikes.
func destroy(s *strike) {
	s.sleep(s.between(10*time.Second, 30*time.Second))
	for ; !s.isCalm() && !s.hasStruck.Load(); s.sleep(500 * ms) {
		loss := pick(s.random, losses...)
		s.name = loss.name
		loss.try(s)
	}
}

// onChangelog gives act a partition of a store's changelog to itself, if there is one. No other
// producer writes to it after a loss.
func (s *strike) onChangelog(suits func(topic string) bool, act func(topic string, partition int32)) {
	topics := slices.DeleteFunc(s.changelogs(), func(topic string) bool { return !suits(topic) })
	if len(topics) == 0 {
		return
	}
	topic, partition := s.anyPartition(topics)
	if release, ok := s.reserve(topic); ok {
		if act(topic, partition); !s.hasStruck.Load() {
			release()
		}
	}
}

func anyTopic(string) bool { return true }

// isSettled reports whether no transaction is open in a topic.
func (w *world) isSettled(topic string) bool {
	for _, p := range w.cluster.PartitionInfos(topic) {
		if p.LastStableOffset < p.HighWatermark {
			return false
		}
	}
	return true
}

func deleteChangelog(s *strike) {
	s.onChangelog(anyTopic, func(topic string, partition int32) {
		if records, _ := s.cluster.Read(topic, partition, 0); len(records) > 0 && s.until(time.Second, func() bool { return s.isSettled(topic) }) {
			again := s.random.IntN(3) > 0
			s.harm(check.ChangelogDeleted, topic)
			s.cluster.Delete(topic, again)
			s.struck(topic, "again:", again)
		}
	})
}

func expireChangelog(s *strike) {
	deletes := func(topic string) bool { return strings.Contains(s.cluster.Setting(topic, "cleanup.policy"), "delete") }
	s.onChangelog(deletes, func(topic string, partition int32) {
		if records, end := s.cluster.Read(topic, partition, 0); len(records) > 0 {
			s.harm(check.ChangelogExpired, topic)
			s.cluster.Expire(topic, partition, end)
			s.struck(topic, partition, "below", end)
		}
	})
}

// truncateChangelog is an unclean election, under the running app or after a failure of the whole site.
func truncateChangelog(s *strike) {
	s.onChangelog(anyTopic, func(topic string, partition int32) {
		p := s.cluster.PartitionInfo(topic, partition)
		if s.sleep(s.between(300*ms, 10*time.Second)); p.LastStableOffset < p.HighWatermark {
			return
		}
		truncate := func() {
			if records, _ := s.cluster.Read(topic, partition, p.HighWatermark); len(records) > 0 && s.cluster.Truncate(topic, partition, p.HighWatermark) {
				s.harm(check.ChangelogTruncated, topic)
				s.struck(topic, partition, "to", p.HighWatermark, "without", len(records), "records")
			}
		}
		// Without transactions, what the app writes over the gap counts, and compaction can then erase all trace.
		if !s.exactlyOnce || s.random.IntN(2) == 0 {
			s.whileStopped(truncate)
		} else {
			truncate()
		}
	})
}

func expireUnprocessed(s *strike) {
	if s.inputChange != inputExpires {
		return
	}
	topic, partition := s.anyPartition(s.workload.Streams)
	s.whileStopped(func() {
		s.sleep(time.Second)
		// With no commit, an app starts wherever the log does.
		from := s.committed(topic, partition)
		if records, end := s.cluster.Read(topic, partition, from); from > 0 && len(records) > 0 {
			s.harm(check.InputExpired, topic)
			s.cluster.Expire(topic, partition, end)
			s.struck(topic, partition, "from", from, "to", end)
		}
	})
}
