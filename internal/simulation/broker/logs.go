package broker

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// log says how a partition differs from kfake's copy, which can be neither truncated nor compacted.
// kfake keeps what a truncation has cut, so its offsets run ahead of those that clients see.
type log struct {
	partition
	topicID [16]byte
	cuts    []cut
	// removed has the offsets that compaction has removed, and tombstones the times at which it first met those.
	removed    map[int64]bool
	tombstones map[int64]time.Time
}

// cut is a range of kfake's offsets that a leader of that epoch did not have.
type cut struct {
	from, to int64
	epoch    int32
}

// shown turns one of kfake's offsets into a client's.
func (l *log) shown(kept int64) int64 {
	offset := kept
	for _, c := range l.cuts {
		offset -= max(min(kept, c.to)-c.from, 0)
	}
	return offset
}

// kept turns a client's offset into kfake's.
func (l *log) kept(offset int64) int64 {
	for _, c := range l.cuts {
		if offset >= c.from {
			offset += c.to - c.from
		}
	}
	return offset
}

func (l *log) isCut(kept int64) bool {
	return slices.ContainsFunc(l.cuts, func(c cut) bool { return c.from <= kept && kept < c.to })
}

// divergence returns where the log parts from the one that a fetch has read, or else -1.
func (l *log) divergence(p *kmsg.FetchRequestTopicPartition) int64 {
	for _, c := range l.cuts {
		if at := l.shown(c.from); p.LastFetchedEpoch >= 0 && p.LastFetchedEpoch < c.epoch && p.FetchOffset > at {
			return at
		}
	}
	return -1
}

// logOf finds a log by its topic's name or ID. It is empty if nothing differs. The caller holds logMu.
func (c *Cluster) logOf(topic string, id [16]byte, number int32) *log {
	for _, l := range c.logs {
		if l.number == number && (l.topic == topic || l.topicID == id) {
			return l
		}
	}
	return &log{}
}

// alter changes a partition's log, if its topic still has that ID.
func (c *Cluster) alter(topic *kfake.TopicInfo, number int32, change func(*log)) {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	if c.TopicIDInfo(topic.TopicID) == nil {
		return
	}
	l := c.logOf(topic.Topic, topic.TopicID, number)
	if l.topic == "" {
		*l = log{partition: partition{topic.Topic, number}, topicID: topic.TopicID, removed: map[int64]bool{}, tombstones: map[int64]time.Time{}}
		c.logs = append(c.logs, l)
	}
	change(l)
}

// PartitionInfos describes a topic's partitions as clients see them. It is empty if the topic is missing.
func (c *Cluster) PartitionInfos(topic string) []*kfake.PartitionInfo {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	infos := c.Cluster.PartitionInfos(topic)
	for _, p := range infos {
		l := c.logOf(topic, [16]byte{}, p.Partition)
		p.LogStartOffset, p.LastStableOffset, p.HighWatermark = l.shown(p.LogStartOffset), l.shown(p.LastStableOffset), l.shown(p.HighWatermark)
	}
	return infos
}

// PartitionInfo describes one of those, or is nil.
func (c *Cluster) PartitionInfo(topic string, number int32) *kfake.PartitionInfo {
	if infos := c.PartitionInfos(topic); int(number) < len(infos) {
		return infos[number]
	}
	return nil
}

// Read returns a partition's committed records from an offset on, and where they end. It waits out errors.
func (c *Cluster) Read(topic string, number int32, from int64) (records []*kgo.Record, next int64) {
	for next = from; ; {
		info := c.PartitionInfo(topic, number)
		if info == nil {
			return records, next
		}
		if next = max(next, info.LogStartOffset); next >= info.LastStableOffset {
			return records, next
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = number, next, 1<<20
		req := kmsg.NewPtrFetchRequest()
		req.Version, req.IsolationLevel = 12, 1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
		conn := c.Connect(info.Leader)
		resp := conn.roundTrip(newRequest(req)).Body().(*kmsg.FetchResponse)
		if conn.Close(); resp.ErrorCode != 0 || resp.Topics[0].Partitions[0].ErrorCode != 0 {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		var got kgo.FetchPartition
		got, next = kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: next, IsolationLevel: kgo.ReadCommitted()},
			&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		must(got.Err)
		records = append(records, got.Records...)
	}
}

// Truncate elects a leader that lacks a partition's records from an offset on. No transaction may
// have been open at that offset, and no earlier truncation above it. It reports false, and does
// nothing, if one is open now or the log has nothing to cut there.
func (c *Cluster) Truncate(topic string, number int32, offset int64) (done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alter(c.TopicInfo(topic), number, func(l *log) {
		p, from := c.Cluster.PartitionInfo(topic, number), l.kept(offset)
		if done = p.LastStableOffset == p.HighWatermark && p.LogStartOffset <= from && from < p.HighWatermark; done {
			must(c.MoveTopicPartition(topic, number, (p.Leader+1)%int32(len(Addresses))))
			l.cuts = append(l.cuts, cut{from, p.HighWatermark, c.Cluster.PartitionInfo(topic, number).Epoch})
			c.truncations++
		}
	})
	return done
}

// Expire deletes a partition's records below an offset, as retention does. It reports whether there were any.
func (c *Cluster) Expire(topic string, number int32, offset int64) bool {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	p, kept := c.Cluster.PartitionInfo(topic, number), c.logOf(topic, [16]byte{}, number).kept(offset)
	return p != nil && kept > p.LogStartOffset && c.DeleteRecords(topic, number, kept) == nil
}

// Delete deletes a topic, and with it the groups' offsets. If again, it is at once created as it was.
func (c *Cluster) Delete(topic string, again bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logMu.Lock()
	defer c.logMu.Unlock()
	configs, count := map[string]string{}, len(c.Cluster.PartitionInfos(topic))
	for name, value := range c.TopicInfo(topic).Configs {
		configs[name] = *value
	}
	must(c.DeleteTopic(topic))
	c.logs = slices.DeleteFunc(c.logs, func(l *log) bool { return l.topic == topic })
	if again {
		must(c.CreateTopic(topic, int32(count), configs))
	}
}
