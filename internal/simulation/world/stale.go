package main

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// distortion changes the replies to a kind of request.
type distortion struct {
	key   kmsg.Key
	apply func(*exchange)
}

// distort has edit change replies from a node until end is called. It strikes once edit reports a change.
func distort[R kmsg.Response](s *strike, key kmsg.Key, node int32, edit func(*exchange, R) bool) (end func() bool) {
	return enlist(s.world, &s.distortions, &distortion{key, func(x *exchange) {
		if node != everyNode && node != x.node {
			return
		}
		if body := x.reply.Body().(R); edit(x, body) {
			x.reply = x.reply.With(body)
			s.struck(x)
		}
	}})
}

func (w *world) applyDistortions(x *exchange) {
	w.mu.Lock()
	all := slices.Clone(w.distortions)
	w.mu.Unlock()
	for _, d := range all {
		if d.key == x.Key {
			d.apply(x)
		}
	}
}

// emptyAnswers gives fetches their logs' true ends, and no records.
func emptyAnswers(s *strike) {
	defer distort(s, kmsg.Fetch, s.random.Int32N(4)-1, func(_ *exchange, resp *kmsg.FetchResponse) (changed bool) {
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				changed = changed || len(p.RecordBatches) > 0
				t.Partitions[i].RecordBatches, t.Partitions[i].AbortedTransactions = []byte{}, nil
			}
		}
		return changed
	})()
	s.sleep(s.between(100*ms, 4*time.Second))
}

// staleOffsets lists the offsets that partitions had a while ago.
func staleOffsets(s *strike) {
	earlier := map[string][]*kfake.PartitionInfo{}
	for _, topic := range s.cluster.Topics() {
		earlier[topic] = s.cluster.PartitionInfos(topic)
	}
	s.sleep(s.between(100*ms, 10*time.Second))
	defer distort(s, kmsg.ListOffsets, s.random.Int32N(4)-1, func(x *exchange, resp *kmsg.ListOffsetsResponse) (changed bool) {
		const earliest, latest = -2, -1
		req := x.Body().(*kmsg.ListOffsetsRequest)
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				if p.ErrorCode != 0 || int(p.Partition) >= len(earlier[t.Topic]) {
					continue
				}
				switch then, asked := earlier[t.Topic][p.Partition], req.Topics[0].Partitions[0].Timestamp; {
				case asked == earliest:
					t.Partitions[i].Offset = then.LogStartOffset
				case asked == latest && req.IsolationLevel == 1:
					t.Partitions[i].Offset = then.LastStableOffset
				case asked == latest:
					t.Partitions[i].Offset = then.HighWatermark
				}
				changed = changed || t.Partitions[i].Offset != p.Offset
			}
		}
		return changed
	})()
	s.sleep(s.between(time.Second, 8*time.Second))
}

// staleMetadata has the lagging node hear nothing of new leaders and topics for a while.
func staleMetadata(s *strike) {
	earlier := s.cluster.Metadata()
	defer distort(s, kmsg.Metadata, s.laggard, func(x *exchange, resp *kmsg.MetadataResponse) (changed bool) {
		for i, now := range resp.Topics {
			then := kmsg.MetadataResponseTopic{Topic: now.Topic, TopicID: now.TopicID, ErrorCode: kerr.UnknownTopicOrPartition.Code}
			if at := slices.IndexFunc(earlier, func(t kmsg.MetadataResponseTopic) bool { return now.Topic != nil && *t.Topic == *now.Topic }); at >= 0 {
				then = earlier[at]
			}
			if then.ErrorCode == 0 && len(then.Partitions) < len(now.Partitions) {
				continue // A producer would know of partitions that a broker does not, which the manual rules out.
			}
			if now.ErrorCode == 0 && (then.TopicID != now.TopicID || epochs(then) != epochs(now) || then.ErrorCode != 0) {
				resp.Topics[i], changed = then, true
			}
		}
		if x.Body().(*kmsg.MetadataRequest).Topics == nil {
			resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.ErrorCode == kerr.UnknownTopicOrPartition.Code })
		}
		return changed
	})()
	s.sleep(s.between(500*ms, 6*time.Second))
}

func epochs(t kmsg.MetadataResponseTopic) (sum int32) {
	for _, p := range t.Partitions {
		sum += p.LeaderEpoch
	}
	return sum
}
