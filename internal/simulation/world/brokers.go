package main

import (
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rebootstrap tells clients, for a while, to go back to their bootstrap servers.
func rebootstrap(s *strike) {
	defer distort(s, kmsg.Metadata, s.random.Int32N(4)-1, func(_ *exchange, resp *kmsg.MetadataResponse) bool {
		*resp = kmsg.MetadataResponse{Version: resp.Version, ControllerID: -1, ErrorCode: kerr.RebootstrapRequired.Code}
		return resp.Version >= 13 // Earlier ones have no place for the code.
	})()
	s.sleep(s.between(100*ms, 2*time.Second))
}

// link is a process's open connection, by the broker's end of it.
type link struct {
	net.Conn
	process *process
}

// closeConnections closes all that a process has, idle ones too. At times the next ones are closed
// as soon as they are used, as by a load balancer with nothing behind it.
func closeConnections(s *strike, p *process) {
	for {
		l := take(s.world, &s.links, func(l *link) bool { return l.process == p })
		if l == nil {
			break
		}
		s.struck(p.name)
		_ = l.Close()
	}
	if s.random.IntN(2) == 0 {
		s.obstruct(&obstacle{process: p, node: everyNode, only: []kmsg.Key{kmsg.ApiVersions}, effect: resets}, s.between(50*ms, 2*time.Second))
	}
}

// depose leaves a partition with no leader, until elect is called.
func (s *strike) depose(topic string, partition int32) (elect func()) {
	refusals := s.cluster.Fault(kfake.Fault{
		Keys:  []kmsg.Key{kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.DeleteRecords},
		Topic: topic, Partitions: []int32{partition}, Err: kerr.NotLeaderForPartition, Count: -1,
	})
	end := distort(s, kmsg.Metadata, everyNode, func(_ *exchange, resp *kmsg.MetadataResponse) (changed bool) {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				if t.Topic != nil && *t.Topic == topic && p.Partition == partition {
					t.Partitions[i].Leader, t.Partitions[i].ErrorCode, changed = -1, kerr.LeaderNotAvailable.Code, true
				}
			}
		}
		return changed
	})
	return func() {
		end()
		refusals.Remove()
		_ = s.cluster.MoveTopicPartition(topic, partition, s.random.Int32N(3)) // It may have been deleted.
	}
}

func noLeader(s *strike) {
	defer s.depose(s.anyPartition(s.cluster.Topics()))()
	s.sleep(s.between(200*ms, 8*time.Second))
}

// deleteMatched deletes a topic that the app's pattern matches, while its records are in hand. At
// times it comes back.
func deleteMatched(s *strike) {
	topic := s.app.matched
	release, ok := s.reserve(topic)
	if !ok {
		return
	}
	defer release()
	if topic == "" || s.cluster.TopicInfo(topic) == nil {
		return
	}
	s.writeUnjudged(topic, s.random.Int32N(s.partitions))
	s.sleep(s.between(ms, time.Second))
	s.cluster.Delete(topic, false)
	s.struck(topic)
	if s.sleep(s.between(10*ms, 10*time.Second)); s.random.IntN(3) > 0 {
		must(s.cluster.CreateTopic(topic, s.partitions, nil))
	}
}
