package broker

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/meter"
)

const (
	// logStartVersion is the first Produce version whose response has the log start
	// offset. Requests of versions 3 to 5 are laid out alike.
	logStartVersion = 5
	// recordCountAt is where a batch's header holds its number of records.
	recordCountAt = 57
)

// produceCall is a produce request on its way through kfake.
type produceCall struct {
	correlation    int32
	acks           int16 // as the client sent it
	version        int16 // as the client sent it
	handledVersion int16
	batches        map[batchKey]meter.Sample
	answered       chan struct{}
}

type batchKey struct {
	topic     string
	partition int32
}

// watchProduce notes a request's batches, and edits its frame, of which body is
// the tail, so that kfake's response says what became of each.
func (b *Broker) watchProduce(req *kmsg.ProduceRequest, correlation int32, frame, body []byte) *produceCall {
	call := &produceCall{
		correlation:    correlation,
		acks:           req.Acks,
		version:        req.Version,
		handledVersion: req.Version,
		batches:        make(map[batchKey]meter.Sample),
		answered:       make(chan struct{}),
	}
	for _, t := range req.Topics {
		topic := b.topicOf(t.Topic, t.TopicID)
		for _, p := range t.Partitions {
			if len(p.Records) >= recordCountAt+4 {
				call.batches[batchKey{topic, p.Partition}] = meter.Sample{
					Bytes:    int64(len(p.Records)),
					Messages: int64(binary.BigEndian.Uint32(p.Records[recordCountAt:])),
					Requests: 1,
				}
			}
		}
	}
	if req.Version < 3 {
		return call // kfake refuses these by closing the connection
	}
	if req.Version < logStartVersion {
		call.handledVersion = logStartVersion
		binary.BigEndian.PutUint16(frame[6:], logStartVersion)
	}
	if req.Acks == 0 {
		r := kbin.Reader{Src: body}
		if req.IsFlexible() { // acks follows the transactional ID
			r.CompactNullableString()
		} else {
			r.NullableString()
		}
		binary.BigEndian.PutUint16(r.Src, 1)
	}
	return call
}

// finishProduce counts the batches that kfake appended, and returns the frame
// that the client is owed: none for acks=0.
func (b *Broker) finishProduce(call *produceCall, frame []byte) ([]byte, error) {
	resp := kmsg.ProduceResponse{Version: call.handledVersion}
	header := 8 // size and correlation ID
	if resp.IsFlexible() {
		header++ // no tags
	}
	if err := resp.ReadFrom(frame[header:]); err != nil {
		return nil, fmt.Errorf("read a produce response: %w", err)
	}
	for _, t := range resp.Topics {
		topic := b.topicOf(t.Topic, t.TopicID)
		for _, p := range t.Partitions {
			// A retried idempotent batch succeeds without being appended. kfake then
			// leaves the log start offset at -1.
			if p.ErrorCode == 0 && p.LogStartOffset >= 0 {
				b.meters.Record(topic, call.acks, call.batches[batchKey{topic, p.Partition}])
			}
			if p.ErrorCode != 0 && call.acks == 0 {
				b.settings.logger.Warn("refused a batch sent with acks=0, which its producer cannot know",
					"topic", topic, "partition", p.Partition, "error", kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	switch {
	case call.acks == 0:
		return nil, nil
	case call.version == call.handledVersion:
		return frame, nil
	}
	resp.Version = call.version
	reply := resp.AppendTo(frame[:header:header])
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	return reply, nil
}

// topicOf names a topic of a request or response, which from version 13 has only an ID.
func (b *Broker) topicOf(name string, id [16]byte) string {
	if name != "" {
		return name
	}
	return b.nameOf(id)
}
