package floor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	partitions = 4
	batchBytes = 256 << 10
	// Places in a record batch.
	lengthEnd, checksumAt, checksumEnd, headerEnd = 12, 17, 21, 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// record's key and value are valid until the next fetch.
type record struct {
	key, value []byte
	time       int64
	partition  int32
	input      int // the place of its topic among those that are read
}

// broker is a connection to the one broker that leads every partition.
type broker struct {
	conn              net.Conn
	request, response []byte
}

// call returns a response that is valid until the next call.
func (b *broker) call(req kmsg.Request) (kmsg.Response, error) {
	b.request = new(kmsg.RequestFormatter).AppendRequest(b.request[:0], req, 0)
	if _, err := b.conn.Write(b.request); err != nil {
		return nil, err
	}
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(b.conn, binary.BigEndian, &head); err != nil {
		return nil, err
	}
	b.response = slices.Grow(b.response[:0], int(head.Size))[:head.Size-4]
	if _, err := io.ReadFull(b.conn, b.response); err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	return resp, resp.ReadFrom(b.response)
}

// read shows f all records of some topics, a megabyte of each partition in turn.
func (b *broker) read(topics []string, f func(record)) error {
	req := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionEpoch: -1, MaxBytes: 64 << 20}
	for _, name := range topics {
		t := kmsg.FetchRequestTopic{Topic: name}
		for p := range int32(partitions) {
			t.Partitions = append(t.Partitions, kmsg.FetchRequestTopicPartition{Partition: p, CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20})
		}
		req.Topics = append(req.Topics, t)
	}
	for more := true; more; {
		resp, err := b.call(req)
		if err != nil {
			return err
		}
		more = false
		for _, t := range resp.(*kmsg.FetchResponse).Topics {
			for _, p := range t.Partitions {
				input := slices.Index(topics, t.Topic)
				next := &req.Topics[input].Partitions[p.Partition].FetchOffset
				if err := errors.Join(kerr.ErrorForCode(p.ErrorCode), readBatches(p, input, next, f)); err != nil {
					return fmt.Errorf("reading %s: %w", t.Topic, err)
				}
				more = more || *next < p.HighWatermark
			}
		}
	}
	return nil
}

// readBatches moves next past the whole batches. The broker may cut the last one short.
func readBatches(p kmsg.FetchResponseTopicPartition, input int, next *int64, f func(record)) error {
	var batch kmsg.RecordBatch
	for data := p.RecordBatches; batch.ReadFrom(data) == nil; data = data[lengthEnd+batch.Length:] {
		if batch.Attributes != 0 || int32(crc32.Checksum(data[checksumEnd:lengthEnd+batch.Length], castagnoli)) != batch.CRC {
			return errors.New("a batch is compressed, transactional or damaged")
		}
		*next = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
		for rest := cursor(batch.Records); len(rest) > 0; {
			fields := cursor(rest.bytes()[1:]) // after the attributes
			time := batch.FirstTimestamp + fields.varint()
			fields.varint() // the offset
			f(record{fields.bytes(), fields.bytes(), time, p.Partition, input})
		}
	}
	return nil
}

// cursor is what is left to read of a record or a batch.
type cursor []byte

func (c *cursor) varint() int64 {
	n, size := binary.Varint(*c)
	*c = (*c)[size:]
	return n
}

func (c *cursor) bytes() (b []byte) {
	n := max(c.varint(), 0)
	b, *c = (*c)[:n], (*c)[n:]
	return b
}

// writer fills a batch in place for each partition of a topic, and sends it when it is full.
type writer struct {
	broker *broker
	topic  string
	open   [partitions]openBatch
	err    error // the first
}

type openBatch struct {
	data        []byte // with room for the header
	count       int32
	first, last int64
}

func (w *writer) write(r record) {
	b := &w.open[r.partition]
	if b.count == 0 {
		b.data, b.first, b.last = slices.Grow(b.data[:0], headerEnd)[:headerEnd], r.time, r.time
	}
	var scratch [1 + 4*binary.MaxVarintLen64]byte
	beforeKey := binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(scratch[:1], r.time-b.first), int64(b.count)), int64(len(r.key)))
	beforeValue := binary.AppendVarint(beforeKey[len(beforeKey):], int64(len(r.value)))
	data := binary.AppendVarint(b.data, int64(len(beforeKey)+len(r.key)+len(beforeValue)+len(r.value)+1))
	data = append(append(data, beforeKey...), r.key...)
	data = append(append(data, beforeValue...), r.value...)
	b.data, b.count, b.last = append(data, 0), b.count+1, max(b.last, r.time) // no headers
	if len(b.data) >= batchBytes {
		w.send(r.partition)
	}
}

func (w *writer) send(partition int32) {
	b := &w.open[partition]
	header := kmsg.RecordBatch{
		Magic: 2, Length: int32(len(b.data) - lengthEnd), NumRecords: b.count, LastOffsetDelta: b.count - 1,
		FirstTimestamp: b.first, MaxTimestamp: b.last, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}
	if b.count = 0; header.NumRecords == 0 || w.err != nil {
		return
	}
	header.AppendTo(b.data[:0])
	binary.BigEndian.PutUint32(b.data[checksumAt:], crc32.Checksum(b.data[checksumEnd:], castagnoli))
	resp, err := w.broker.call(&kmsg.ProduceRequest{Version: 7, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: w.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: b.data}}},
	}})
	if w.err = err; err == nil {
		w.err = kerr.ErrorForCode(resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
	}
}

func (w *writer) flush() error {
	for p := range int32(partitions) {
		w.send(p)
	}
	return w.err
}
