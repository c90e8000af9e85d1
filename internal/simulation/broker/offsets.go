package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// roundTrip passes a request to kfake, and translates between that one's logs and the cluster's.
func (c *Conn) roundTrip(r *Request) Reply {
	if !slices.Contains([]kmsg.Key{kmsg.Fetch, kmsg.Produce, kmsg.ListOffsets, kmsg.DeleteRecords}, r.Key) {
		return c.pass(r)
	}
	for {
		inner, diverged, truncations := c.cluster.inward(r)
		if reply, ok := c.cluster.outward(r, c.pass(inner), diverged, truncations); ok {
			return reply
		}
	}
}

// inward returns a request with kfake's offsets, and the partitions whose logs have diverged from it.
func (c *Cluster) inward(r *Request) (_ *Request, diverged map[*log]kmsg.FetchResponseTopicPartitionDivergingEpoch, truncations int) {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	if c.truncations == 0 {
		return r, nil, 0
	}
	diverged = map[*log]kmsg.FetchResponseTopicPartitionDivergingEpoch{}
	body := ParseRequest(r.frame).Body()
	switch req := body.(type) {
	case *kmsg.FetchRequest:
		for _, t := range req.Topics {
			for i := range t.Partitions {
				p := &t.Partitions[i]
				l := c.logOf(t.Topic, t.TopicID, p.Partition)
				if at := l.divergence(p); at >= 0 {
					diverged[l] = kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: p.LastFetchedEpoch, EndOffset: at}
					p.FetchOffset, req.MaxWaitMillis = at, 0
				}
				p.FetchOffset = l.kept(p.FetchOffset)
			}
		}
	case *kmsg.DeleteRecordsRequest:
		for _, t := range req.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].Offset = c.logOf(t.Topic, [16]byte{}, p.Partition).kept(p.Offset)
			}
		}
	default:
		return r, nil, c.truncations
	}
	return newRequest(body), diverged, c.truncations
}

// outward turns kfake's reply into the cluster's. It reports false if a log was truncated while a fetch waited.
func (c *Cluster) outward(r *Request, reply Reply, diverged map[*log]kmsg.FetchResponseTopicPartitionDivergingEpoch, truncations int) (Reply, bool) {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	if c.truncations == 0 && (len(c.logs) == 0 || r.Key != kmsg.Fetch) {
		return reply, true
	}
	body := reply.Body()
	switch resp := body.(type) {
	case *kmsg.FetchResponse:
		for _, t := range resp.Topics {
			for i := range t.Partitions {
				p := &t.Partitions[i]
				if l := c.logOf(t.Topic, t.TopicID, p.Partition); l.topic != "" && p.ErrorCode == 0 {
					if epoch, ok := diverged[l]; ok {
						p.DivergingEpoch, p.RecordBatches, p.AbortedTransactions = epoch, nil, nil
					}
					l.show(p)
				}
			}
		}
	case *kmsg.ProduceResponse:
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				l := c.logOf(t.Topic, t.TopicID, p.Partition)
				t.Partitions[i].BaseOffset, t.Partitions[i].LogStartOffset = l.shown(p.BaseOffset), l.shown(p.LogStartOffset)
			}
		}
	case *kmsg.ListOffsetsResponse:
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].Offset = c.logOf(t.Topic, [16]byte{}, p.Partition).shown(p.Offset)
			}
		}
	case *kmsg.DeleteRecordsResponse:
		for _, t := range resp.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].LowWatermark = c.logOf(t.Topic, [16]byte{}, p.Partition).shown(p.LowWatermark)
			}
		}
	}
	return r.answer(body), truncations == c.truncations
}

func (l *log) show(p *kmsg.FetchResponseTopicPartition) {
	p.LogStartOffset, p.LastStableOffset, p.HighWatermark = l.shown(p.LogStartOffset), l.shown(p.LastStableOffset), l.shown(p.HighWatermark)
	p.RecordBatches = l.batches(p.RecordBatches)
	p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool { return l.isCut(t.FirstOffset) })
	for i, t := range p.AbortedTransactions {
		p.AbortedTransactions[i].FirstOffset = l.shown(t.FirstOffset)
	}
}
