package config

import "slices"

// A scope is a set of clients.
type scope uint8

const (
	streams scope = 1 << iota
	producer
	mainConsumer
	restoreConsumer
	globalConsumer
	admin
	registry

	consumers = mainConsumer | restoreConsumer | globalConsumer
	kafka     = streams | producer | consumers | admin
)

// A client is one reader of settings.
type client struct {
	scope    scope
	name     string
	prefixes []string // in rising precedence
	idSuffix string
}

var clients = []client{
	{streams, "streams", []string{""}, ""},
	{producer, "producer", []string{"", "producer."}, "-producer"},
	{mainConsumer, "main.consumer", []string{"", "consumer.", "main.consumer."}, "-consumer"},
	{restoreConsumer, "restore.consumer", []string{"", "consumer.", "restore.consumer."}, "-restore-consumer"},
	{globalConsumer, "global.consumer", []string{"", "consumer.", "global.consumer."}, "-global-consumer"},
	{admin, "admin", []string{"", "admin."}, "-admin"},
	{registry, "registry", []string{"", registryPrefix}, ""},
}

const (
	registryPrefix = "schema.registry."
	topicPrefix    = "topic."
)

// A definition describes one setting for some clients. A key has several
// definitions where its default or meaning differs between clients.
type definition struct {
	key      string
	scope    scope
	kind     kind
	fallback string // the default; derive.go holds those that depend on other settings
	doc      string
}

type section struct {
	title       string
	definitions []definition
}

// table defines every setting that has an effect. docs/settings.md is generated from it.
var table = []section{
	{"Streams", streamsSettings},
	{"Connections", connectionSettings},
	{"Producer", producerSettings},
	{"Consumers", consumerSettings},
	{"Login", loginSettings},
	{"TLS", tlsSettings},
	{"Schema Registry", registrySettings},
}

var definitions = func() (all []definition) {
	for _, s := range table {
		all = append(all, s.definitions...)
	}
	return all
}()

// defined reports whether any client knows key.
func defined(key string) bool {
	return slices.ContainsFunc(definitions, func(d definition) bool { return d.key == key })
}

var streamsSettings = []definition{
	{ApplicationID, streams, topicName, "", "Required. Names the consumer group and the state directory, and prefixes internal topics."},
	{ApplicationServer, streams, optional(hostPort), "", "Where other instances reach this one for queries."},
	{ClientRack, streams | consumers, text, "", "This instance's rack or zone. Standbys are placed in other racks. Records are fetched from a replica in this rack, if the brokers have a `replica.selector.class`."},
	{ProcessingGuarantee, streams, oneOf(AtLeastOnce, ExactlyOnceV2), ExactlyOnceV2, "Whether output, state and offsets are committed in one transaction. Unless it is set, an app whose `acks`, `retries`, `enable.idempotence` or `isolation.level` rules transactions out runs `at_least_once`, with a warning."},
	{CommitIntervalMs, streams, millis(0, maxInt64), "100", "Time between commits. The default is 1000 under at-least-once."},
	{NumStreamThreads, streams, integer(1, 4096), "", "Workers that run tasks. The default is GOMAXPROCS."},
	{MemoryMaxBytes, streams, integer(1<<20, maxInt64), "536870912", "One budget of resident memory for caches, uncommitted writes, the store engine and client buffers, their garbage included. An unset `statestore.cache.max.bytes` or `buffer.memory` shrinks to a sixteenth of it."},
	{StatestoreCacheMaxBytes, streams, integer(0, maxInt64), "33554432", "Memory for the caches that merge updates to a key between commits. 0 forwards every update."},
	{StateDir, streams, nonEmpty, "", "Parent directory of local state. The default is `freshet` in the system's temporary directory."},
	{StateCleanupDelayMs, streams, millis(0, maxInt64), "600000", "How long the state of a task that moved away is kept."},
	{MaxTaskIdleMs, streams, millis(-1, maxInt64), "0", "How long a task waits for an empty input before it processes the others. 0 waits only for records that the broker already has; -1 never waits."},
	{EventTimeAfterMaxMs, streams, millis(1, maxInt64), "3600000", "How far past the wall clock a record may be dated. Where anything depends on event time, a later one is a bad record."},
	{TaskTimeoutMs, streams, millis(0, maxInt64), "300000", "How long the app may go without progress on retriable failures before it fails."},
	{NumStandbyReplicas, streams, integer(0, maxInt32), "0", "Extra copies of each task's state on other instances."},
	{AcceptableRecoveryLag, streams, integer(0, maxInt64), "10000", "How many changelog records an instance may lack and still be given the task."},
	{MaxWarmupReplicas, streams, integer(1, maxInt32), "2", "How many tasks may warm up on new instances at once."},
	{ReplicationFactor, streams, replicas, "-1", "Replicas of internal topics. -1 takes the broker's default."},
	{RepartitionPurgeIntervalMs, streams, millis(0, maxInt64), "30000", "Time between deletions of consumed repartition records and expired changelog records."},
	{WindowstoreChangelogAdditionalRetentionMs, streams, millis(0, maxInt64), "86400000", "How much longer than a window, session or join store its changelog keeps a record, in event time."},
	{Retries, streams, integer(0, maxInt32), "0", "Further attempts, after a timeout, to list a global topic's partitions or end offsets. A value that you set also reaches every client; this default never does."},
	{ErrorsDeadLetterQueueTopicName, streams, optional(topicName), "", "The topic for bad records. Setting it makes `dead_letter` the default of the three policies."},
	{ErrorsDecodePolicy, streams, policy, PolicyFail, "What to do with a record that cannot be decoded."},
	{ErrorsProcessingPolicy, streams, policy, PolicyFail, "What to do with a record whose callback returns an error or panics."},
	{ErrorsProducePolicy, streams, policy, PolicyFail, "What to do with a record whose output cannot be encoded or is refused."},
}

var connectionSettings = []definition{
	{BootstrapServers, kafka, brokers, "", "Required. Brokers to contact first. A prefix such as `SASL_SSL://` is dropped; `security.protocol` decides."},
	{SecurityProtocol, kafka, protocols, "PLAINTEXT", "Whether connections use TLS, a SASL login, or both."},
	{ClientID, kafka, clientName, "", "The name in brokers' logs and quotas. An app's default is `application.id`, and each of its clients adds a suffix. A standalone producer's is `producer-<transactional.id>`, else `producer-<n>`."},
	{Retries, consumers | admin, integer(0, maxInt32), "2147483647", "How often a request that failed for a passing reason is repeated, within `default.api.timeout.ms`. After that, the runtime's own recovery takes over."},
	{RetryBackoffMs, kafka, millis(0, maxInt64), "100", "The wait before each retry. Unlike Java's, it does not grow."},
	{RequestTimeoutMs, kafka, millis(0, maxInt32), "30000", "How long to wait for one answer. Values outside 100 ms to 15 minutes act as the nearer bound."},
	{DefaultAPITimeoutMs, streams | consumers | admin, millis(0, maxInt32), "60000", "How long one operation may take, with its retries."},
	{MetadataMaxAgeMs, kafka, millis(0, maxInt64), "300000", "Time between refreshes of topic metadata. Values outside 10 ms to 1 hour act as the nearer bound."},
	{ConnectionsMaxIdleMs, kafka, millis(-1, maxInt64), "540000", "When an idle connection is closed. Values outside 1 second to 15 minutes act as the nearer bound, and -1 as 15 minutes."},
	{SocketConnectionSetupTimeoutMs, kafka, millis(1, maxInt64), "10000", "How long connecting, with the TLS handshake, may take."},
}

var producerSettings = []definition{
	{Acks, producer, acks, "all", "Who must have a record before it counts as sent: nobody, the leader, or all in-sync replicas. An app with internal topics refuses 0."},
	{BatchSize, producer, integer(0, maxInt32), "16384", "A partition that has this many bytes waiting is sent at once, whatever the linger. 0 means no batching. A larger record still goes, up to `max.request.size`. It is a trigger, not a limit: a burst may join one larger batch."},
	{LingerMs, producer, millis(0, maxInt32), "0", "The longest wait for a batch to fill. In an app the default is 100. More than a minute acts as a minute."},
	{EnableIdempotence, producer, boolean, "false", "Retries neither repeat nor reorder records. Needs `acks=all`, `retries` above 0 and at most 5 requests in flight. Implied by `transactional.id`. In an app the default is true, unless `acks` or `retries` rule it out."},
	{MaxInFlightRequestsPerConnection, producer, integer(1, maxInt32), "5", "The most unanswered requests to one broker. With retries and without idempotence only one is sent at a time, which keeps records in order."},
	{MaxBlockMs, producer, millis(0, maxInt64), "60000", "The longest that a send blocks on a full buffer or missing metadata."},
	{BufferMemory, producer, integer(1, maxInt64), "33554432", "Bytes of records that may wait to be sent."},
	{MaxRequestSize, producer, integer(1024, 1<<30), "1048576", "The largest request, and so the largest record, in bytes."},
	{Retries, producer, integer(0, maxInt32), "2147483647", "How often a batch is sent again, within `delivery.timeout.ms`. With idempotence, a batch whose fate is unknown is retried until that timeout."},
	{DeliveryTimeoutMs, producer, millis(1, maxInt32), "120000", "The longest from a send to its outcome, whatever the record's timestamp. The default is at least `linger.ms` plus `request.timeout.ms`."},
	{PartitionerClass, producer, optional(class(DefaultPartitioner, RoundRobinPartitioner, UniformStickyPartitioner).or("unset with a Go function passed as the partitioner option")), "", "How a record's partition is chosen. The default is Java's: murmur2 of the key. An app always uses the default."},
	{TransactionalID, producer, nonEmpty, "", "Turns on transactions, and fences an earlier producer with the same id. An app chooses its own."},
	{TransactionTimeoutMs, producer, millis(1, maxInt32), "60000", "When the broker aborts an open transaction. In an app the default is 10000, and a transaction is open only during a commit."},
	{CompressionType, producer, oneOf("none", "gzip", "snappy", "lz4", "zstd"), "none", "How batches are compressed."},
	{MetricsAcksEnabled, producer, boolean, "true", "Whether produce metrics are also kept for each topic and acks level."},
	{MetricsAcksIdleMs, producer, millis(1, maxInt64), "3600000", "When an unused topic and acks series is dropped."},
}

var consumerSettings = []definition{
	{GroupInstanceID, mainConsumer, topicName, "", "Makes the instance a static member, which keeps its tasks over a restart within the session timeout."},
	{SessionTimeoutMs, mainConsumer, millis(1, maxInt32), "45000", "How long the group waits for a silent instance."},
	{HeartbeatIntervalMs, mainConsumer, millis(1, maxInt32), "500", "Time between heartbeats, which is also how soon a rebalance is noticed. Must be below `session.timeout.ms`; the default shrinks to a third of it."},
	{MaxPollIntervalMs, mainConsumer, millis(1, maxInt32), "300000", "How long the group waits for an instance to rejoin in a rebalance."},
	{AutoOffsetReset, consumers, resetPolicy, "earliest", "Where to start without a committed offset. `by_duration:` takes `PT6H` or `6h`, and starts at the first record that is no older. If set, it also decides where to go on after unprocessed input was deleted, which otherwise stops the app. Always `none` for the restore and global consumers."},
	{IsolationLevel, consumers, oneOf("read_uncommitted", readCommitted), readCommitted, "Whether records of open and aborted transactions are read. Always `read_committed` if `processing.guarantee` is set to `exactly_once_v2`."},
	{FetchMaxWaitMs, consumers, millis(0, maxInt32), "100", "How long the broker may hold a fetch to gather `fetch.min.bytes`."},
	{FetchMinBytes, consumers, integer(0, maxInt32), "1", "Bytes that the broker gathers before it answers a fetch."},
	{FetchMaxBytes, consumers, integer(0, maxInt32), "52428800", "The most bytes in one fetch. A larger first batch still comes."},
	{MaxPartitionFetchBytes, consumers, integer(0, maxInt32), "1048576", "The most bytes for one partition in one fetch. A larger first batch still comes."},
}
