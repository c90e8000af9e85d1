package produce

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/freshet-go/freshet/config"
)

// idempotentInFlight is how many of a producer's batches a broker remembers for each partition.
const idempotentInFlight = 5

// Limits that are narrower than Java's.
const (
	maxRequestBytes = 1 << 29
	maxLinger       = time.Minute
	minBackoff      = 10 * time.Millisecond
	minTimeout      = 100 * time.Millisecond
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
	noGaps          bool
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
		noGaps:          o.NoGaps,
		compression:     v.String(config.CompressionType),
		inFlight:        int(v.Int(config.MaxInFlightRequestsPerConnection)),
		retries:         int(v.Int(config.Retries)),
		batchSize:       int(v.Int(config.BatchSize)),
		maxRequest:      int(min(max(v.Int(config.MaxRequestSize), o.LargestBatch), maxRequestBytes)),
		bufferMemory:    max(v.Int(config.BufferMemory), o.LargestBatch),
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
	if s.idempotent {
		s.inFlight = min(s.inFlight, idempotentInFlight)
	} else if s.retries > 0 {
		s.inFlight = 1 // Without sequence numbers a retry would land behind the batches that followed it.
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

// clientOptions configures a session's client. Unless v2, it keeps to transactions before KIP-890.
func (s *settings) clientOptions(v2 bool) []kgo.Opt {
	// franz-go takes the highest version that a broker offers. TxnOffsetCommit v6 needs topic IDs.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	if !v2 {
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	}
	opts := []kgo.Opt{
		kgo.MaxVersions(versions),
		kgo.RequiredAcks(map[int16]kgo.Acks{-1: kgo.AllISRAcks(), 0: kgo.NoAck(), 1: kgo.LeaderAck()}[s.acks]),
		// For a Produce request the client waits this long, and request.timeout.ms.
		kgo.RequestTimeoutOverhead(min(s.requestTimeout, 10*time.Second)),
		// Requests to the coordinator go on until their caller's deadline.
		kgo.RequestRetries(1<<31 - 1),
		kgo.RetryTimeout(max(s.maxBlock, time.Second)),
	}
	switch {
	case s.txnID != "":
		opts = append(opts, kgo.TransactionalID(s.txnID), kgo.TransactionTimeout(s.txnTimeout))
	case !s.idempotent:
		opts = append(opts, kgo.DisableIdempotentWrite())
	}
	return opts
}

// controlOptions configures the client for our own requests. It hardly retries, so that we see why
// a request fails. Its EndTxn is v4, which leaves the epoch as it is.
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
