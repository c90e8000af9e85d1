package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// write appends one batch to partition 0, and returns its offset. A record is a key's letter, with a
// "-" after it for a tombstone.
func (s session) write(t *testing.T, topic string, records ...string) int64 {
	b := kmsg.RecordBatch{Magic: 2, ProducerID: -1, ProducerEpoch: -1, LastOffsetDelta: int32(len(records) - 1)}
	for i, text := range records {
		r := kmsg.Record{OffsetDelta: int32(i), Key: []byte(text[:1])}
		if len(text) == 1 {
			r.Value = r.Key
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	resp := s.askLeader(topic, &kmsg.ProduceRequest{Version: 9, Acks: -1,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: new(log).compacted(&b)}}}}})
	answer := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	require.Zero(t, answer.ErrorCode)
	return answer.BaseOffset
}

func (s session) askLeader(topic string, req kmsg.Request) kmsg.Response {
	conn := s.cluster.Connect(s.cluster.LeaderFor(topic, 0))
	defer conn.Close()
	return conn.Do(newRequest(req)).Body()
}

func (s session) contents(topic string) string {
	var all []string
	records, _ := s.cluster.Read(topic, 0, 0)
	for _, r := range records {
		all = append(all, fmt.Sprintf("%d%s", r.Offset, r.Key))
	}
	return strings.Join(all, " ")
}

func TestATruncatedLogDivergesForEachFetchOfTheOldEpoch(t *testing.T) {
	inBubble(t, func(t *testing.T, s session) {
		divergence := func(offset int64, epoch int32) int64 {
			p := kmsg.NewFetchRequestTopicPartition()
			p.FetchOffset, p.LastFetchedEpoch, p.PartitionMaxBytes = offset, epoch, 1000
			req := kmsg.NewPtrFetchRequest()
			req.Version, req.Topics = 12, []kmsg.FetchRequestTopic{{Topic: "in", Partitions: []kmsg.FetchRequestTopicPartition{p}}}
			return s.askLeader("in", req).(*kmsg.FetchResponse).Topics[0].Partitions[0].DivergingEpoch.EndOffset
		}
		s.write(t, "in", "a")
		s.write(t, "in", "b", "c")
		require.True(t, s.cluster.Truncate("in", 0, 1))
		assert.EqualValues(t, 1, divergence(3, 0))

		assert.EqualValues(t, 1, s.write(t, "in", "x", "y", "z"))
		assert.Equal(t, "0a 1x 2y 3z", s.contents("in"))
		assert.EqualValues(t, 1, divergence(3, 0), "though the log has that offset again")
		assert.EqualValues(t, -1, divergence(1, 0))
		assert.EqualValues(t, -1, divergence(3, 1))
	})
}

func TestATombstoneOutlivesItsFirstCleaning(t *testing.T) {
	inBubble(t, func(t *testing.T, s session) {
		require.NoError(t, s.cluster.CreateTopic("table", 1, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1000"}))
		s.write(t, "table", "a")
		s.write(t, "table", "b", "c", "a-")
		s.write(t, "table", "b", "d")
		time.Sleep(time.Minute)
		for _, want := range []string{"2c 3a 4b 5d", "2c 3a 4b 5d", "2c 4b 5d"} {
			s.cluster.Compact("table")
			assert.Equal(t, want, s.contents("table"))
			time.Sleep(600 * time.Millisecond)
		}
	})
}
