package main

import (
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

// These faults change logs, offsets and disks, but lose nothing that the app needs.

// inputChange is the one way in which a run's input topics change. A fault that deletes what the app
// has committed must be sure that the commit is of the log as it is now.
type inputChange int

const (
	inputExpires inputChange = iota
	inputDiverges
	inputIsRemade
)

func compact(s *strike) {
	topic := pick(s.random, s.cluster.Topics()...)
	if records, tombstones := s.cluster.Compact(topic); records+tombstones > 0 {
		s.struck(topic, records, "records and", tombstones, "tombstones")
	}
}

// oldDisk brings a machine back with an earlier copy of its disk. At times compaction has dropped
// the tombstones since.
func oldDisk(s *strike) {
	running := s.processes()
	if len(running) == 0 {
		return
	}
	p := pick(s.random, running...)
	copied, at := p.disk.after(100, s.random), time.Now()
	s.sleep(s.between(2*time.Second, 20*time.Second))
	dropped := 0
	for range pick(s.random, 0, 2, 2) {
		s.sleep(tombstoneLife)
		for _, topic := range s.changelogs() {
			_, tombstones := s.cluster.Compact(topic)
			dropped += tombstones
		}
	}
	if p = p.machine.process.Load(); !s.isCalm() && p.end(func() *disk { return copied }) {
		s.struck(p.name, "goes back by", time.Since(at).Round(ms), "and", dropped, "tombstones")
	}
}

// divergingLog has the app read a tail of aborted records, which the next leader lacks. Real records
// then take those offsets, and an app that missed the divergence would skip them.
func divergingLog(s *strike) {
	if s.inputChange != inputDiverges {
		return
	}
	topics := slices.Concat(s.workload.Globals, s.workload.Streams)
	topic, partition := s.anyPartition(topics)
	release, ok := s.reserve(topic, theFeed)
	if !ok {
		return
	}
	defer release()
	end := s.cluster.PartitionInfo(topic, partition).HighWatermark
	s.abort(topic, partition, 1+s.random.IntN(8), 0)
	s.sleep(s.between(200*ms, 3*time.Second))
	if slices.Contains(s.workload.Globals, topic) {
		s.harm(check.GlobalRewritten, topic)
	}
	if s.cluster.Truncate(topic, partition, end) {
		s.struck(topic, partition, "at", end)
	}
}

// remakeInput deletes an input and creates it again, once the app has committed all of it.
func remakeInput(s *strike) {
	topic := pick(s.random, s.workload.Streams...)
	release, ok := s.reserve(topic, theFeed)
	if !ok {
		return
	}
	defer release()
	if s.inputChange != inputIsRemade || !s.until(4*time.Second, func() bool { return len(s.uncommitted(topic)) == 0 }) {
		return
	}
	if _, first := s.reserve("remaking " + topic); first { // A late commit could speak of the topic before.
		s.cluster.Delete(topic, true)
		s.client.PurgeTopicsFromProducing(topic)
		s.struck(topic)
	}
}

// growInput adds partitions to an input, under the app or while it is stopped. The feed learns of them
// at once, or whenever it next asks. An app that has never run cannot know what the count was.
func growInput(s *strike) {
	const most = 9
	if !slices.ContainsFunc(s.workload.Streams, func(topic string) bool { return s.committed(topic, 0) > 0 }) {
		return
	}
	topic := pick(s.random, slices.Concat(s.workload.Streams, s.workload.Globals)...)
	release, ok := s.reserve(topic)
	if !ok {
		return
	}
	defer release()
	from := int32(len(s.cluster.PartitionInfos(topic)))
	to := pick(s.random, from+1, from+3, 2*from)
	grow := func() {
		s.cluster.Grow(topic, to)
		s.struck(topic, "from", from, "to", to)
		s.later(pick(s.random, 0, 0, 5*time.Second), s.client.ForceMetadataRefresh)
	}
	switch {
	case to > most:
	case s.random.IntN(4) == 0 || !s.exactlyOnce: // Outside transactions, a moved key's wrong output cannot be taken back.
		s.whileStopped(grow)
	default:
		grow()
	}
}

// expireCommitted has retention delete the input that the app had committed a moment ago.
func expireCommitted(s *strike) {
	topic, partition := s.anyPartition(s.workload.Streams)
	offset := s.committed(topic, partition)
	if s.sleep(s.between(10*ms, 3*time.Second)); s.inputChange == inputExpires && s.cluster.Expire(topic, partition, offset) {
		s.struck(topic, partition, "below", offset)
	}
}

// expireOffsets stops the app, and deletes its group.
func expireOffsets(s *strike) {
	s.whileStopped(func() {
		if !s.exactlyOnce {
			s.harm(check.OffsetsExpired, "")
		}
		if s.cluster.ExpireGroup(applicationID) {
			s.struck()
		}
	})
}
