package broker_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/testutil/broker"
)

// Version 3 lacks the field that shows a duplicate, 9 is flexible, 13 has topic IDs.
var produceVersions = []int16{3, 7, 9, 13}

func produceUpTo(version int16) kgo.Opt {
	v := kversion.Stable()
	v.SetMaxKeyVersion(0, version)
	return kgo.MaxVersions(v)
}

// batch encodes one record, idempotently unless producer is -1.
func batch(producer int64, sequence int32, value string) []byte {
	r := kmsg.Record{Value: []byte(value)}
	r.Length = int32(len(r.AppendTo(nil)) - 1)
	raw := (&kmsg.RecordBatch{Magic: 2, ProducerID: producer, FirstSequence: sequence, NumRecords: 1, Records: r.AppendTo(nil)}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func produceRequest(topic string, batches ...[]byte) *kmsg.ProduceRequest {
	req := &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{Topic: topic}}}
	for i, b := range batches {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: b})
	}
	return req
}

func awaitCounts(t *testing.T, b *broker.Broker, want map[string]int) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, counts(b)) }, time.Minute, 5*time.Millisecond)
}

// expect adds the given number of one-record batches to an acks series, if any, and to the total of topic t.
func expect(want map[string]int, acks string, batches, bytes int) map[string]int {
	tags := []string{",topic=t"}
	if acks != "" {
		tags = append(tags, tags[0]+",ack="+acks)
	}
	for _, tag := range tags {
		want["BytesInPerSec"+tag] += bytes
		want["MessagesInPerSec"+tag] += batches
		want["ProduceRequestsPerSec"+tag] += batches
	}
	return want
}

// A batch of one record with no key and a one-byte value: a 61-byte header and 8 bytes.
const smallBatch = 69

func TestCountsByAcks(t *testing.T) {
	for _, version := range produceVersions {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			b, c := start(t)
			require.NoError(t, b.CreateTopic("t", 2))
			want := make(map[string]int)
			for label, level := range map[string]struct {
				acks kgo.Acks
				n    int
			}{"0": {kgo.NoAck(), 2}, "1": {kgo.LeaderAck(), 3}, "-1": {kgo.AllISRAcks(), 5}} {
				client := c.Client(t, kgo.RequiredAcks(level.acks), kgo.DisableIdempotentWrite(), produceUpTo(version))
				for range level.n {
					require.NoError(t, client.ProduceSync(t.Context(), record("t", "v")).FirstErr())
				}
				expect(want, label, level.n, level.n*smallBatch)
			}
			awaitCounts(t, b, want)
			assert.Len(t, c.ReadAll(t, "t"), 10)
			assert.Contains(t, get(b, "/metrics"), `freshet_broker_acks_messages_in_total{acks="-1",topic="t"} 5`+"\n")
			assert.Contains(t, get(b, "/metrics"), `freshet_broker_topic_messages_in_total{topic="t"} 10`+"\n")
		})
	}
}

func TestRetriedBatchCountsOnce(t *testing.T) {
	for _, version := range produceVersions[:3] {
		b, c := start(t)
		require.NoError(t, b.CreateTopic("t", 1))
		node := c.Client(t, produceUpTo(version)).SeedBrokers()[0]
		for _, sequence := range []int32{0, 0, 1, 0, 1} {
			resp, err := produceRequest("t", batch(7, sequence, "v")).RequestWith(t.Context(), node)
			require.NoError(t, err)
			answer := resp.Topics[0].Partitions[0]
			require.NoError(t, kerr.ErrorForCode(answer.ErrorCode))
			assert.EqualValues(t, sequence, answer.BaseOffset)
		}
		assert.Len(t, c.ReadAll(t, "t"), 2)
		assert.Equal(t, expect(map[string]int{}, "-1", 2, 2*smallBatch), counts(b), "version %d", version)
	}
}

// The client sends good, corrupt and misdirected batches, and hangs up at once.
func TestOnlyAcceptedBatchesCountWithoutAcks(t *testing.T) {
	b, c := start(t)
	require.NoError(t, b.CreateTopic("t", 2))
	good, corrupt := batch(-1, -1, "v"), batch(-1, -1, "v")
	corrupt[len(corrupt)-2]++

	conn, err := net.Dial("tcp", b.Addr())
	require.NoError(t, err)
	for i := range 50 {
		for _, req := range []*kmsg.ProduceRequest{produceRequest("missing", good), produceRequest("t", good, corrupt, good)} {
			req.Version = 7
			_, err := conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, req, int32(i)))
			require.NoError(t, err)
		}
	}
	require.NoError(t, conn.Close())
	awaitCounts(t, b, expect(map[string]int{}, "0", 50, 50*smallBatch))
	assert.Len(t, c.ReadAll(t, "t"), 50)
}

func TestOnlyTotalsRemain(t *testing.T) {
	for name, option := range map[string]broker.Option{
		"switched off": broker.AcksMetrics(false),
		"expired":      broker.AcksMetricsIdle(20 * time.Millisecond),
	} {
		t.Run(name, func(t *testing.T) {
			b, c := start(t, option)
			require.NoError(t, b.CreateTopic("t", 1))
			c.Produce(t, record("t", "v"))
			awaitCounts(t, b, expect(map[string]int{}, "", 1, smallBatch))
			assert.NotContains(t, get(b, "/metrics"), "acks=")
		})
	}
}
