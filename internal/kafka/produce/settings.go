package produce

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
)

// idempotentInFlight is the only in-flight limit that franz-go has for idempotent producers.
const idempotentInFlight = 5

// Limits of franz-go's options, which are narrower than Java's.
const (
	minBatchLimit = 512
	maxWriteBytes = 1 << 30
	maxLinger     = time.Minute
	minBackoff    = 10 * time.Millisecond
	minTimeout    = 100 * time.Millisecond
)

// strategy is a built-in partitioner.
type strategy int

const (
	hashKeys   strategy = iota // murmur2, and sticky for null keys
	stickyOnly                 // ignores keys
	roundRobin
)

// settings are a view's values, read once.
type settings struct {
	clientID, txnID string
	appID           string // empty unless the transactions are an app's
	acks            int16
	idempotent      bool
	compression     string
	strategy        strategy

	inFlight, retries                int
	batchSize, maxRequest, maxRecord int
	bufferMemory                     int64

	linger, maxBlock, backoff, metadataAge      time.Duration
	requestTimeout, deliveryTimeout, txnTimeout time.Duration
}

func readSettings(v config.View, o Options) settings {
	s := settings{
		txnID:           cmp.Or(o.TransactionalID, v.String(config.TransactionalID)),
		clientID:        cmp.Or(o.ClientID, v.String(config.ClientID)),
		acks:            int16(v.Int(config.Acks)),
		compression:     v.String(config.CompressionType),
		inFlight:        int(v.Int(config.MaxInFlightRequestsPerConnection)),
		retries:         int(v.Int(config.Retries)),
		batchSize:       int(v.Int(config.BatchSize)),
		maxRequest:      int(min(v.Int(config.MaxRequestSize), maxWriteBytes/2)),
		bufferMemory:    v.Int(config.BufferMemory),
		linger:          min(v.Duration(config.LingerMs), maxLinger),
		maxBlock:        v.Duration(config.MaxBlockMs),
		backoff:         max(v.Duration(config.RetryBackoffMs), minBackoff),
		metadataAge:     v.Duration(config.MetadataMaxAgeMs),
		requestTimeout:  max(v.Duration(config.RequestTimeoutMs), minTimeout),
		deliveryTimeout: v.Duration(config.DeliveryTimeoutMs),
		txnTimeout:      cmp.Or(o.TransactionTimeout, v.Duration(config.TransactionTimeoutMs)),
	}
	if o.TransactionalID != "" {
		s.appID = cmp.Or(o.ApplicationID, "<application.id>")
	}
	s.idempotent = v.Bool(config.EnableIdempotence) || s.txnID != ""
	if !s.idempotent && s.retries > 0 {
		// Without sequence numbers a retry would land behind the batches that followed it, and the
		// client would then send those again. It has no limit for one partition alone.
		s.inFlight = 1
	}
	s.maxRecord = int(min(int64(s.maxRequest), s.bufferMemory))
	if s.batchSize == 0 {
		s.linger = 0
	}
	switch v.String(config.PartitionerClass) {
	case config.RoundRobinPartitioner:
		s.strategy = roundRobin
	case config.UniformStickyPartitioner:
		s.strategy = stickyOnly
	}
	return s
}

// singleFlight reports whether an idempotent producer is held to one request in flight. franz-go
// does so only at Produce v3, which lacks zstd and KIP-890.
func (s *settings) singleFlight() bool {
	return s.idempotent && s.inFlight == 1 && s.txnID == "" && s.compression != "zstd"
}

// clientOptions configures a session's client. Unless v2, it keeps to transactions before KIP-890.
func (s *settings) clientOptions(v2 bool) []kgo.Opt {
	// Requests that we build ourselves are not pinned by franz-go, and TxnOffsetCommit v6 needs topic IDs.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	if !v2 {
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	}
	if s.singleFlight() {
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 3)
	}
	const requestHeader = 512 // with room for a topic's name
	opts := []kgo.Opt{
		kgo.MaxVersions(versions),
		kgo.RequiredAcks(map[int16]kgo.Acks{-1: kgo.AllISRAcks(), 0: kgo.NoAck(), 1: kgo.LeaderAck()}[s.acks]),
		kgo.ProducerBatchCompression(compressionCodec(s.compression)),
		kgo.ProducerLinger(s.linger),
		kgo.BrokerMaxWriteBytes(int32(max(s.maxRequest, minBatchLimit) + requestHeader + len(s.clientID) + len(s.txnID))),
		kgo.MaxBufferedRecords(1<<31 - 1), // buffer.memory is enforced before records reach the client
		// The client waits for the sum of these two.
		kgo.ProduceRequestTimeout(s.requestTimeout),
		kgo.RequestTimeoutOverhead(min(s.requestTimeout, 10*time.Second)),
		kgo.RecordRetries(s.retries),
		kgo.UnknownTopicRetries(max(4, int(10*time.Second/s.backoff))),
		// Requests to the coordinator go on until their caller's deadline.
		kgo.RequestRetries(1<<31 - 1),
		kgo.RetryTimeout(max(s.maxBlock, time.Second)),
	}
	switch {
	case s.txnID != "":
		opts = append(opts, kgo.TransactionalID(s.txnID), kgo.TransactionTimeout(s.txnTimeout))
	case !s.idempotent:
		opts = append(opts, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(s.inFlight))
	}
	return opts
}

// controlOptions configures the client for our own requests. It hardly retries, so that we see why
// a request fails. Its EndTxn is v4, which leaves the epoch as the session's client knows it.
func controlOptions() []kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	return []kgo.Opt{
		kgo.MaxVersions(versions), kgo.RequestRetries(1),
		kgo.RetryBackoffFn(func(int) time.Duration { return minBackoff }),
	}
}

func compressionCodec(name string) kgo.CompressionCodec {
	switch name {
	case "gzip":
		return kgo.GzipCompression()
	case "snappy":
		return kgo.SnappyCompression()
	case "lz4":
		return kgo.Lz4Compression()
	case "zstd":
		return kgo.ZstdCompression()
	}
	return kgo.NoCompression()
}
