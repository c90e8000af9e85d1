package config

// Keys of a Streams app.
const (
	ApplicationID                             = "application.id"
	ApplicationServer                         = "application.server"
	ProcessingGuarantee                       = "processing.guarantee"
	CommitIntervalMs                          = "commit.interval.ms"
	NumStreamThreads                          = "num.stream.threads"
	StatestoreCacheMaxBytes                   = "statestore.cache.max.bytes"
	MemoryMaxBytes                            = "memory.max.bytes"
	StateDir                                  = "state.dir"
	StateCleanupDelayMs                       = "state.cleanup.delay.ms"
	MaxTaskIdleMs                             = "max.task.idle.ms"
	EventTimeAfterMaxMs                       = "event.time.after.max.ms"
	TaskTimeoutMs                             = "task.timeout.ms"
	NumStandbyReplicas                        = "num.standby.replicas"
	AcceptableRecoveryLag                     = "acceptable.recovery.lag"
	MaxWarmupReplicas                         = "max.warmup.replicas"
	ReplicationFactor                         = "replication.factor"
	RepartitionPurgeIntervalMs                = "repartition.purge.interval.ms"
	WindowstoreChangelogAdditionalRetentionMs = "windowstore.changelog.additional.retention.ms"
	ErrorsDeadLetterQueueTopicName            = "errors.dead.letter.queue.topic.name"
	ErrorsDecodePolicy                        = "errors.decode.policy"
	ErrorsProcessingPolicy                    = "errors.processing.policy"
	ErrorsProducePolicy                       = "errors.produce.policy"
)

// Values of [ProcessingGuarantee].
const (
	AtLeastOnce   = "at_least_once"
	ExactlyOnceV2 = "exactly_once_v2"
)

// Values of [ErrorsDecodePolicy], [ErrorsProcessingPolicy] and [ErrorsProducePolicy].
const (
	PolicyFail       = "fail"
	PolicySkip       = "skip"
	PolicyDeadLetter = "dead_letter"
)

// Keys of every Kafka client.
const (
	BootstrapServers               = "bootstrap.servers"
	ClientID                       = "client.id"
	ClientRack                     = "client.rack"
	Retries                        = "retries"
	RetryBackoffMs                 = "retry.backoff.ms"
	RequestTimeoutMs               = "request.timeout.ms"
	DefaultAPITimeoutMs            = "default.api.timeout.ms"
	MetadataMaxAgeMs               = "metadata.max.age.ms"
	ConnectionsMaxIdleMs           = "connections.max.idle.ms"
	SocketConnectionSetupTimeoutMs = "socket.connection.setup.timeout.ms"
)

// Keys of a producer.
const (
	Acks                             = "acks"
	BatchSize                        = "batch.size"
	LingerMs                         = "linger.ms"
	EnableIdempotence                = "enable.idempotence"
	MaxInFlightRequestsPerConnection = "max.in.flight.requests.per.connection"
	MaxBlockMs                       = "max.block.ms"
	BufferMemory                     = "buffer.memory"
	MaxRequestSize                   = "max.request.size"
	DeliveryTimeoutMs                = "delivery.timeout.ms"
	PartitionerClass                 = "partitioner.class"
	TransactionalID                  = "transactional.id"
	TransactionTimeoutMs             = "transaction.timeout.ms"
	CompressionType                  = "compression.type"
	MetricsAcksEnabled               = "metrics.acks.enabled"
	MetricsAcksIdleMs                = "metrics.acks.idle.ms"
)

// Values of [PartitionerClass]. The class's simple name is accepted too.
const (
	DefaultPartitioner       = "org.apache.kafka.clients.producer.internals.DefaultPartitioner"
	RoundRobinPartitioner    = "org.apache.kafka.clients.producer.RoundRobinPartitioner"
	UniformStickyPartitioner = "org.apache.kafka.clients.producer.UniformStickyPartitioner"
)

// Keys of a consumer.
const (
	GroupInstanceID        = "group.instance.id"
	HeartbeatIntervalMs    = "heartbeat.interval.ms"
	SessionTimeoutMs       = "session.timeout.ms"
	MaxPollIntervalMs      = "max.poll.interval.ms"
	AutoOffsetReset        = "auto.offset.reset"
	IsolationLevel         = "isolation.level"
	FetchMaxWaitMs         = "fetch.max.wait.ms"
	FetchMinBytes          = "fetch.min.bytes"
	FetchMaxBytes          = "fetch.max.bytes"
	MaxPartitionFetchBytes = "max.partition.fetch.bytes"
)

// Keys for logging in and for TLS. docs/settings.md lists the less usual ones.
const (
	SecurityProtocol      = "security.protocol"
	SASLMechanism         = "sasl.mechanism"
	SASLJAASConfig        = "sasl.jaas.config"
	SASLUsername          = "sasl.username"
	SASLPassword          = "sasl.password"
	SSLTruststoreLocation = "ssl.truststore.location"
	SSLTruststorePassword = "ssl.truststore.password"
	SSLKeystoreLocation   = "ssl.keystore.location"
	SSLKeystorePassword   = "ssl.keystore.password"
	SSLKeyPassword        = "ssl.key.password"
)

// Keys of the Schema Registry client. Its TLS keys are written with the prefix
// "schema.registry." and read from [Config.Registry] without it.
const (
	SchemaRegistryURL          = "schema.registry.url"
	BasicAuthCredentialsSource = "basic.auth.credentials.source"
	BasicAuthUserInfo          = "basic.auth.user.info"
	BearerAuthToken            = "bearer.auth.token"
	AutoRegisterSchemas        = "auto.register.schemas"
	NormalizeSchemas           = "normalize.schemas"
	UseLatestVersion           = "use.latest.version"
	KeySubjectNameStrategy     = "key.subject.name.strategy"
	ValueSubjectNameStrategy   = "value.subject.name.strategy"
)

// Values of [KeySubjectNameStrategy] and [ValueSubjectNameStrategy]. The Java
// class's full name is accepted too.
const (
	TopicNameStrategy       = "TopicNameStrategy"
	RecordNameStrategy      = "RecordNameStrategy"
	TopicRecordNameStrategy = "TopicRecordNameStrategy"
)
