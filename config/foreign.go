package config

import "strings"

// This file holds what Freshet knows of keys that are not its own: those of
// Java's clients and of librdkafka.

// aliases maps older and librdkafka spellings to the key in the table.
var aliases = map[string]string{
	"cache.max.bytes.buffering":                 StatestoreCacheMaxBytes,
	"default.deserialization.exception.handler": "deserialization.exception.handler",
	"default.production.exception.handler":      "production.exception.handler",

	"metadata.broker.list":           BootstrapServers,
	"request.required.acks":          Acks,
	"queue.buffering.max.ms":         LingerMs,
	"message.send.max.retries":       Retries,
	"message.timeout.ms":             DeliveryTimeoutMs,
	"max.in.flight":                  MaxInFlightRequestsPerConnection,
	"compression.codec":              CompressionType,
	"fetch.wait.max.ms":              FetchMaxWaitMs,
	"fetch.message.max.bytes":        MaxPartitionFetchBytes,
	"sasl.mechanisms":                SASLMechanism,
	"sasl.oauthbearer.client.id":     "sasl.oauthbearer.client.credentials.client.id",
	"sasl.oauthbearer.client.secret": "sasl.oauthbearer.client.credentials.client.secret",
	"ssl.ca.pem":                     "ssl.truststore.certificates",
	"ssl.certificate.pem":            "ssl.keystore.certificate.chain",
	"ssl.key.pem":                    "ssl.keystore.key",
}

// handlers maps Java's exception handler keys to the policies that replace them.
var handlers = map[string]string{
	"deserialization.exception.handler": ErrorsDecodePolicy,
	"processing.exception.handler":      ErrorsProcessingPolicy,
	"production.exception.handler":      ErrorsProducePolicy,
}

// translateHandlers turns Java's built-in exception handlers into policies.
func (r *resolver) translateHandlers() {
	// Java's continuing handlers write to the queue if there is one.
	skip := PolicySkip
	if e := r.byKey[ErrorsDeadLetterQueueTopicName]; e != nil && e.value() != "" {
		skip = PolicyDeadLetter
	}
	for _, e := range r.entries {
		key, ok := handlers[e.key]
		if !ok || e.prefix != "" {
			continue
		}
		var policy string
		switch builtIn(strings.TrimSpace(e.value())) {
		case "LogAndContinueExceptionHandler", "LogAndContinueProcessingExceptionHandler":
			policy = skip
		case "LogAndFailExceptionHandler", "LogAndFailProcessingExceptionHandler", "DefaultProductionExceptionHandler":
			policy = PolicyFail
		default:
			e.dismissal = "a Java class cannot run here; set " + key + " instead"
			continue
		}
		if r.byKey[key] != nil {
			e.dismissal = key + " wins over it"
			continue
		}
		e.key, e.text = key, boxed(policy)
		r.byKey[key] = e
	}
}

// A foreignGroup is some keys that have no effect, and why. A key that ends in
// "*" stands for all that start with it.
type foreignGroup struct {
	why  string
	keys string
}

var noEffect = []foreignGroup{
	{"the runtime owns it, and uses application.id as the group", "group.id"},
	{"the runtime owns it, and commits offsets itself", "enable.auto.commit auto.commit.interval.ms enable.auto.offset.store"},
	{"the runtime owns it, and assigns tasks itself over the classic group protocol",
		"group.protocol group.remote.assignor partition.assignment.strategy task.assignor.class rack.aware.assignment.* client.tag.* internal.leave.group.on.close"},
	{"the runtime owns it, and never creates a topic by reading it", "allow.auto.create.topics"},
	{"records are fetched without polling, and memory.max.bytes bounds them", "poll.ms max.poll.records buffered.records.per.partition input.buffer.max.bytes"},
	{"an instance asks for a rebalance as soon as it has caught up", "probing.rebalance.interval.ms"},
	{"a topology is built in one way, which its operators' options control", "topology.optimization ensure.explicit.internal.resource.naming"},
	{"serdes are Go values, given with each topic",
		"default.key.serde default.value.serde default.windowed.* default.list.* windowed.inner.class.serde window.size.ms key.serializer value.serializer " +
			"key.deserializer value.deserializer specific.avro.reader specific.protobuf.* json.value.type json.key.type"},
	{"a Java class cannot run here",
		"default.timestamp.extractor default.client.supplier processor.wrapper.class interceptor.classes metric.reporters"},
	{"stores are kept in Pebble, or in memory by a store's own option", "rocksdb.config.setter default.dsl.store dsl.store.suppliers.class"},
	{"metrics are served in Prometheus form",
		"metrics.num.samples metrics.recording.level metrics.sample.window.ms built.in.metrics.version auto.include.jmx.reporter enable.metrics.push log.summary.interval.ms"},
	{"it concerns upgrades between Java's versions", "upgrade.from"},
	{"every retry waits retry.backoff.ms", "retry.backoff.max.ms reconnect.backoff.ms reconnect.backoff.max.ms"},
	{"every address of a broker's name is tried", "client.dns.lookup"},
	{"the operating system sizes socket buffers", "send.buffer.bytes receive.buffer.bytes"},
	{"checksums are always checked", "check.crcs"},
	{"tokens are renewed once four fifths of their life have passed, and after a failure with pauses that grow to about 10 seconds", "sasl.login.refresh.* sasl.login.retry.* sasl.login.connect.timeout.ms"},
	{"the token endpoint and the JAAS options decide how tokens are obtained", "sasl.oauthbearer.method sasl.oauthbearer.header.urlencode"},
	{"the broker, not the client, validates tokens",
		"sasl.oauthbearer.jwks.* sasl.oauthbearer.expected.* sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name"},
	{"Kerberos needs a mechanism passed as an option, which has its own settings", "sasl.kerberos.*"},
	{"it chooses between parts of the JVM", "ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation"},
	{"it is a broker's setting", "ssl.client.auth sasl.enabled.mechanisms"},
	{"it tunes a part of Java's client that has no counterpart here",
		"socket.connection.setup.timeout.max.ms metadata.max.idle.ms metadata.recovery.* exclude.internal.topics partitioner.adaptive.partitioning.enable " +
			"partitioner.availability.timeout.ms partitioner.ignore.keys compression.gzip.level compression.lz4.level compression.zstd.level " +
			"max.schemas.per.subject latest.compatibility.strict"},
	{"it tunes a part of librdkafka that has no counterpart here", librdkafkaKeys},
}

const librdkafkaKeys = "api.version.* broker.version.fallback broker.address.family socket.keepalive.enable socket.nagle.disable socket.timeout.ms " +
	"queue.buffering.max.messages queue.buffering.max.kbytes queued.* batch.num.messages enable.partition.eof statistics.interval.ms debug " +
	"log.connection.close topic.metadata.*"

func librdkafkaOnly(key string) bool { return foreignGroup{keys: librdkafkaKeys}.has(key) }

// unsupported are security keys that cannot be honoured. Ignoring one would
// connect with less protection, or as someone else, so each is an error.
var unsupported = []foreignGroup{
	{"pass a tls.Config as an option instead",
		"ssl.engine.factory.class ssl.provider security.providers ssl.crl.location ssl.engine.location ssl.providers ssl.curves.list ssl.sigalgs.list"},
	{"pass a SASL mechanism as an option instead",
		"sasl.login.class sasl.oauthbearer.config sasl.oauthbearer.assertion.* sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.jwt.validator.class"},
	{"the registry takes basic authentication or a fixed bearer.auth.token",
		"bearer.auth.issuer.endpoint.url bearer.auth.client.id bearer.auth.client.secret bearer.auth.scope bearer.auth.logical.cluster " +
			"bearer.auth.identity.pool.id bearer.auth.custom.provider.class"},
}

func (g foreignGroup) has(key string) bool {
	for k := range strings.FieldsSeq(g.keys) {
		if stem, wild := strings.CutSuffix(k, "*"); key == k || wild && strings.HasPrefix(key, stem) {
			return true
		}
	}
	return false
}

func reason(groups []foreignGroup, key string) string {
	for _, g := range groups {
		if g.has(key) {
			return g.why
		}
	}
	return ""
}
