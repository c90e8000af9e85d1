package conn

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
)

// ByTopic groups partitions as requests list them. All the lists are sorted, and have no repeats.
func ByTopic(tps []record.TopicPartition) (topics []string, partitions map[string][]int32) {
	partitions = make(map[string][]int32)
	for _, tp := range tps {
		partitions[tp.Topic] = append(partitions[tp.Topic], tp.Partition)
	}
	for topic, ps := range partitions {
		slices.Sort(ps)
		partitions[topic] = slices.Compact(ps)
	}
	return slices.Sorted(maps.Keys(partitions)), partitions
}

// CommitRequest returns a commit from outside the group. A member must add its identity.
func CommitRequest(group string, commits map[record.TopicPartition]record.Commit) *kmsg.OffsetCommitRequest {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.Generation = group, -1
	topics, partitions := ByTopic(slices.Collect(maps.Keys(commits)))
	for _, topic := range topics {
		t := kmsg.OffsetCommitRequestTopic{Topic: topic}
		for _, partition := range partitions[topic] {
			commit := commits[record.TopicPartition{Topic: topic, Partition: partition}]
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = partition, commit.Offset, commit.Epoch.Wire(), &commit.Metadata
			t.Partitions = append(t.Partitions, p)
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}
