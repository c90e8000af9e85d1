package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/base/budget"
)

const (
	appDefault  = "default in an app"
	eosDefault  = "default under " + ExactlyOnceV2
	derivedFrom = "derived from "
)

// derive fills in the defaults that depend on other settings, forces those that
// the runtime owns, and checks settings against each other.
func (r *resolver) derive(topic View) {
	if r.mode == standalone {
		r.require(BootstrapServers, producer, "the brokers' host:port")
		r.deriveStandaloneProducer(r.views[producer])
	} else {
		r.require(BootstrapServers, streams, "the brokers' host:port")
		if r.mode == app {
			r.require(ApplicationID, streams, "a name that all instances of the app share")
		}
		s := r.views[streams]
		r.deriveGuarantee(s)
		r.deriveStreams(s)
		r.deriveMemory(s, r.views[producer])
		r.deriveAppProducer(s, r.views[producer], topic)
		r.deriveConsumers(s)
	}
	r.deriveDeliveryTimeout(r.views[producer])
	r.checkSecurity()
}

func (r *resolver) require(key string, s scope, what string) {
	if r.given(key, s) {
		return
	}
	for _, e := range r.entries[:min(len(r.entries), maxFindings)] {
		if !defined(e.key) && nearest(e.key) == key {
			r.errorf("%s is required: is %s (%s) a typo for it?", key, e.written, e.origin)
			return
		}
	}
	r.errorf("%s is required: set it to %s", key, what)
}

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

func (r *resolver) deriveStreams(s View) {
	s.derive(NumStreamThreads, strconv.Itoa(runtime.GOMAXPROCS(0)), derivedFrom+"GOMAXPROCS")
	s.derive(StateDir, filepath.Join(os.TempDir(), "freshet"), "default")
	if !exactlyOnce(s) {
		s.derive(CommitIntervalMs, "1000", "default under "+AtLeastOnce)
	}

	if s.String(ClientID) == "" {
		s.put(ClientID, cmp.Or(s.String(ApplicationID), "freshet"), derivedFrom+ApplicationID)
	}
	for _, c := range clients {
		if c.idSuffix != "" {
			v := r.views[c.scope]
			v.force(ClientID, s.String(ClientID)+c.idSuffix, "an app names its clients after the unprefixed client.id")
			v.put(ClientID, v.String(ClientID), derivedFrom+ClientID)
		}
	}
	r.views[producer].force(BootstrapServers, s.String(BootstrapServers), "an app writes to the cluster that it reads")

	queue := s.String(ErrorsDeadLetterQueueTopicName) != ""
	for _, key := range []string{ErrorsDecodePolicy, ErrorsProcessingPolicy, ErrorsProducePolicy} {
		if queue {
			s.derive(key, PolicyDeadLetter, derivedFrom+ErrorsDeadLetterQueueTopicName)
		} else if s.String(key) == PolicyDeadLetter && !r.given(ErrorsDeadLetterQueueTopicName, streams) {
			r.errorf("%s needs a topic: set %s", s.cite(key), ErrorsDeadLetterQueueTopicName)
		}
	}
}

func (r *resolver) deriveMemory(s, p View) {
	total := s.Int(MemoryMaxBytes)
	share := total / 16
	if s.Int(StatestoreCacheMaxBytes) > share {
		s.derive(StatestoreCacheMaxBytes, itoa(share), derivedFrom+MemoryMaxBytes)
	}
	// The buffer must hold the largest record.
	if share = max(share, p.Int(MaxRequestSize)); p.Int(BufferMemory) > share {
		p.derive(BufferMemory, itoa(share), derivedFrom+MemoryMaxBytes)
	}
	if !s.IsSet(StatestoreCacheMaxBytes) && !p.IsSet(BufferMemory) {
		return
	}
	// Settings that suited Java keep working: the default budget grows by what they add.
	const ceiling = maxInt64 / 8
	reserved := budget.Reserved(min(s.Int(StatestoreCacheMaxBytes), ceiling), min(p.Int(BufferMemory), ceiling))
	if !s.IsSet(MemoryMaxBytes) {
		if need := total + reserved - budget.Reserved(total/16, total/16); need > total {
			s.derive(MemoryMaxBytes, itoa(need), derivedFrom+StatestoreCacheMaxBytes+" and "+BufferMemory)
		}
	} else if reserved >= total {
		r.errorf("%s and %s need %d bytes of resident memory, three times the first and twice the second, which must be below %s",
			s.cite(StatestoreCacheMaxBytes), p.cite(BufferMemory), reserved, s.cite(MemoryMaxBytes))
	}
}

func (r *resolver) deriveConsumers(s View) {
	for _, c := range []scope{mainConsumer, restoreConsumer, globalConsumer} {
		v := r.views[c]
		if exactlyOnce(s) {
			v.force(IsolationLevel, readCommitted, ExactlyOnceV2+" reads only committed records")
		}
		if c != mainConsumer {
			v.force(AutoOffsetReset, "none", "stores are restored from their own checkpoints")
		}
	}
	v := r.views[mainConsumer]
	session := v.Int(SessionTimeoutMs)
	if v.Int(HeartbeatIntervalMs) > session/3 {
		v.derive(HeartbeatIntervalMs, itoa(max(session/3, 1)), derivedFrom+SessionTimeoutMs)
	}
	if v.Int(HeartbeatIntervalMs) >= session {
		r.errorf("%s must be below %s", v.cite(HeartbeatIntervalMs), v.cite(SessionTimeoutMs))
	}
}

var producerCount atomic.Int64

func (r *resolver) deriveStandaloneProducer(p View) {
	switch {
	case p.IsSet(TransactionalID):
		p.derive(EnableIdempotence, "true", derivedFrom+TransactionalID)
		if p.Bool(EnableIdempotence) {
			r.checkIdempotence(p, p.cite(TransactionalID))
		} else {
			r.errorf("%s conflicts with %s: transactions need idempotence; remove one of the two",
				p.cite(EnableIdempotence), p.cite(TransactionalID))
		}
	case p.Bool(EnableIdempotence):
		r.checkIdempotence(p, p.cite(EnableIdempotence))
	default:
		keepOrder(p)
	}
	if !p.IsSet(TransactionalID) {
		p.markIdle(TransactionTimeoutMs, TransactionalID+" is not set")
	}
	switch {
	case p.String(ClientID) != "":
	case p.IsSet(TransactionalID):
		p.put(ClientID, "producer-"+p.String(TransactionalID), derivedFrom+TransactionalID)
	default:
		p.put(ClientID, "producer-"+itoa(producerCount.Add(1)), derivedFrom+"a count of producers")
	}
}

func (r *resolver) deriveAppProducer(s, p, topic View) {
	p.derive(LingerMs, "100", appDefault)
	p.force(TransactionalID, "", "an app chooses its own transactional id under "+ExactlyOnceV2)
	if p.String(PartitionerClass) != "" {
		p.force(PartitionerClass, DefaultPartitioner, "joins and aggregations need equal keys on one partition")
	}
	if topic.Int("segment.bytes") > 0 && topic.Int("segment.bytes") < p.Int(BatchSize) {
		r.errorf("%s must be at least %s", topic.cite("segment.bytes"), p.cite(BatchSize))
	}

	if exactlyOnce(s) {
		p.force(EnableIdempotence, "true", ExactlyOnceV2+" needs idempotence")
		r.checkIdempotence(p, s.cite(ProcessingGuarantee))
		p.derive(TransactionTimeoutMs, "10000", eosDefault)
		return
	}

	p.markIdle(TransactionTimeoutMs, "only "+ExactlyOnceV2+" uses transactions")
	p.derive(EnableIdempotence, "true", appDefault)
	if key := rulesOutIdempotence(p); key != "" && !p.IsSet(EnableIdempotence) {
		p.derive(EnableIdempotence, "false", derivedFrom+key)
		r.warnf("%s turns off %s: a retry may repeat a record", p.cite(key), EnableIdempotence)
	}
	if p.Bool(EnableIdempotence) {
		r.checkIdempotence(p, p.cite(EnableIdempotence))
		return
	}
	p.derive(MaxInFlightRequestsPerConnection, "1", derivedFrom+EnableIdempotence)
	keepOrder(p)
}

// keepOrder notes that a producer without idempotence, if it retries, sends one request at a time.
func keepOrder(p View) {
	if p.Int(MaxInFlightRequestsPerConnection) > 1 && p.Int(Retries) > 0 {
		p.markIdle(MaxInFlightRequestsPerConnection,
			"without idempotence a retry could reorder records, so one request is in flight at a time; set "+EnableIdempotence+"=true for more")
	}
}

// checkIdempotence blames cause, the setting that turned idempotence on.
func (r *resolver) checkIdempotence(p View, cause string) {
	const needs = "%s: must be %s for idempotence, which is on because of %s"
	if p.Int(Acks) != -1 {
		r.errorf(needs, p.cite(Acks), "all", cause)
	}
	if p.Int(Retries) == 0 {
		want := "above 0"
		if r.mode != standalone && p.values[Retries].given.prefix == "" {
			want += " (producer.retries sets it for the producer alone)"
		}
		r.errorf(needs, p.cite(Retries), want, cause)
	}
	switch {
	case p.Int(MaxInFlightRequestsPerConnection) <= 5:
	case r.mode == standalone:
		r.errorf(needs, p.cite(MaxInFlightRequestsPerConnection), "at most 5", cause)
	default:
		p.force(MaxInFlightRequestsPerConnection, "5", "idempotence allows at most 5 requests in flight")
	}
}

func (r *resolver) deriveDeliveryTimeout(p View) {
	if need := min(p.Int(LingerMs)+p.Int(RequestTimeoutMs), maxInt32); p.Int(DeliveryTimeoutMs) < need {
		p.derive(DeliveryTimeoutMs, itoa(need), derivedFrom+LingerMs+" and "+RequestTimeoutMs)
	}
	if p.Int(DeliveryTimeoutMs) < p.Int(LingerMs) {
		r.errorf("%s must be at least %s, or records time out while they wait for a batch", p.cite(DeliveryTimeoutMs), p.cite(LingerMs))
	}
}
