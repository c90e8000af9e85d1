package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
)

var minimal = config.Map{"application.id": "app", "bootstrap.servers": "localhost:9092"}

func app(t *testing.T, sources ...config.Source) *config.Config {
	t.Helper()
	cfg, err := config.New(append([]config.Source{minimal}, sources...)...)
	require.NoError(t, err)
	return cfg
}

func appError(t *testing.T, sources ...config.Source) string {
	t.Helper()
	_, err := config.New(append([]config.Source{minimal}, sources...)...)
	require.Error(t, err)
	return err.Error()
}

func file(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.properties")
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

// across gives a key's value for streams, producer, the three consumers and admin.
func across(cfg *config.Config, key string) string {
	var values []string
	for _, v := range []config.View{cfg.Streams(), cfg.Producer(), cfg.MainConsumer(), cfg.RestoreConsumer(), cfg.GlobalConsumer(), cfg.Admin()} {
		values = append(values, v.String(key))
	}
	return strings.Join(values, "|")
}

func TestDefaults(t *testing.T) {
	cfg := app(t)
	require.Empty(t, cfg.Warnings())
	require.Equal(t, "0"+strings.Repeat("|2147483647", 5), across(cfg, config.Retries))
	require.Equal(t, "app|app-producer|app-consumer|app-restore-consumer|app-global-consumer|app-admin", across(cfg, config.ClientID))
	require.Equal(t, "||earliest|none|none|", across(cfg, config.AutoOffsetReset))
	require.Equal(t, 100*time.Millisecond, cfg.Streams().Duration(config.RetryBackoffMs))
	require.Equal(t, 100*time.Millisecond, cfg.Producer().Duration(config.LingerMs))
	require.True(t, cfg.Producer().Bool(config.EnableIdempotence))
	require.False(t, cfg.Producer().IsSet(config.EnableIdempotence))
	require.EqualValues(t, -1, cfg.Producer().Int(config.Acks))
}

func TestTheMostSpecificPrefixWins(t *testing.T) {
	require.Equal(t, "5|5|5|5|5|5", across(app(t, config.Map{"retries": 5}), config.Retries))
	cfg := app(t,
		config.Map{"producer.retries": 9, "consumer.retries": 1, "restore.consumer.retries": 2, "global.consumer.retries": 3},
		config.Map{"retries": 5, "topic.retention.ms": time.Hour})
	require.Equal(t, "5|9|1|2|3|5", across(cfg, config.Retries))
	require.Equal(t, map[string]string{"retention.ms": "3600000"}, cfg.Topic())
	require.Regexp(t, `^code at config_test\.go:\d+ \(producer\.retries\)$`, cfg.Explain()["producer"]["retries"].Origin)
	require.Empty(t, cfg.Warnings())
}

func TestLaterSourcesWin(t *testing.T) {
	path := file(t, "linger.ms=1", "batch.size=1", "batch.size=2", "retries=1")
	t.Setenv("CONFIGTEST_QUEUE_BUFFERING_MAX_MS", "3")
	t.Setenv("CONFIGTEST_TOPIC_A__B___C", "x")
	cfg := app(t, config.File(path), config.Env("CONFIGTEST"), config.Map{"retries": 4.0}.From("a flag"))
	got := cfg.Explain()["producer"]
	require.Equal(t, config.Setting{Value: "2", Origin: path + ":3"}, got["batch.size"])
	require.Equal(t, config.Setting{Value: "3", Origin: "env CONFIGTEST_QUEUE_BUFFERING_MAX_MS (queue.buffering.max.ms)"}, got["linger.ms"])
	require.Equal(t, config.Setting{Value: "4", Origin: "a flag"}, got["retries"])
	require.Equal(t, map[string]string{"a_b-c": "x"}, cfg.Topic())
}

func TestAllErrorsComeAtOnce(t *testing.T) {
	_, err := config.New(config.Map{
		"aplication.id": "app", "bootstrap.servers": "localhost", "retries": -1, "producer.acks": 2, "num.stream.threads": time.Second,
		"linger.ms": time.Microsecond, "batch.size": 1.5, "state.dir": nil, "processing.guarantee": "exactly_once", "max.block.ms": "5 # short",
	})
	require.EqualError(t, err, `invalid settings:
  linger.ms (map): 1µs must be a whole number of milliseconds
  num.stream.threads (map): 1s is a duration, which only keys that end in .ms take
  state.dir (map): a value of type <nil> must be a string, number, boolean, duration or []string instead; functions and objects are passed as options
  processing.guarantee="exactly_once" (map): must be at_least_once or exactly_once_v2
  retries="-1" (map): must be an integer from 0 to 2147483647
  bootstrap.servers="localhost" (map): must be host:port pairs separated by commas
  producer.acks="2" (map): must be 0, 1, all or -1
  batch.size="1.5" (map): must be an integer from 0 to 2147483647
  max.block.ms="5 # short" (map): must be milliseconds: an integer, at least 0; a comment needs a line of its own
  application.id is required: is aplication.id (map) a typo for it?`)
}

func TestInvalidSettings(t *testing.T) {
	const eos = config.ExactlyOnceV2
	for want, settings := range map[string]config.Source{
		"acks=1 (map): must be all for idempotence":                  config.Map{"processing.guarantee": eos, "acks": 1},
		"producer.retries sets it for the producer alone":            config.Map{"processing.guarantee": eos, "retries": 0},
		"topic.segment.bytes=100 (map) must be at least batch.size":  config.Map{"topic.segment.bytes": 100},
		"set errors.dead.letter.queue.topic.name":                    config.Map{"errors.decode.policy": "dead_letter"},
		"must be below session.timeout.ms":                           config.Map{"heartbeat.interval.ms": 45000},
		"which must be below memory.max.bytes":                       config.Map{"memory.max.bytes": 1 << 26, "statestore.cache.max.bytes": 1 << 26},
		`application.id="../x"`:                                      config.Map{"application.id": "../x"},
		"a Go function":                                              config.Map{"partitioner.class": "com.example.RoundRobinPartitioner"},
		"sasl.password (map): a {{ ... }} placeholder":               config.Map{"sasl.password": "{{ CLUSTER_API_SECRET }}"},
		"ssl.crl.location (map) cannot be honoured":                  config.Map{"ssl.crl.location": "crl.pem"},
		"sasl.jaas.config is malformed at character 13":              config.Map{"security.protocol": "SASL_SSL", "sasl.jaas.config": "a.B required"},
		"ssl.keystore.key needs its certificate":                     config.Map{"security.protocol": "SSL", "ssl.keystore.key": "x"},
		"ssl.truststore.location and ssl.ca.location are alternativ": config.Map{"security.protocol": "SSL", "ssl.truststore.location": "a", "ssl.ca.location": "b"},
		"leave nothing to offer":                                     config.Map{"security.protocol": "SSL", "ssl.enabled.protocols": "TLSv1.1"},
		"basic.auth.user.info must be user:password":                 config.Map{"basic.auth.credentials.source": "USER_INFO"},
		"not both":          config.Map{"basic.auth.user.info": "a:b", "bearer.auth.token": "c"},
		"absent.properties": config.File("absent.properties"),
		"needs a prefix":    config.Env(""),
		"a source is nil":   nil,
	} {
		require.Contains(t, appError(t, settings), want)
	}
}

func TestSettingsWithoutEffectAreReported(t *testing.T) {
	for want, settings := range map[string]config.Map{
		"did you mean linger.ms?":                        {"lingr.ms": 1},
		"did you mean commit.interval.ms?":               {"COMMIT_INTERVAL": 1},
		"did you mean producer.batch.size?":              {"prodcer.batch.size": 1},
		"did you mean consumer.fetch.min.bytes?":         {"consumer.fetch.min.byte": 1},
		"my.own.setting (map) is unknown":                {"my.own.setting": 1},
		"remove the prefix consumer.":                    {"consumer.linger.ms": 1},
		"producer.linger.ms wins over it":                {"linger.ms": 1, "producer.linger.ms": 2},
		"statestore.cache.max.bytes wins over it":        {"statestore.cache.max.bytes": 1, "cache.max.bytes.buffering": 2},
		"probing.rebalance.interval.ms (map) has no eff": {"probing.rebalance.interval.ms": 60000},
		"memory.max.bytes bounds them":                   {"buffered.records.per.partition": 1},
		"commits offsets itself":                         {"consumer.enable.auto.commit": true},
		"uses application.id as the group":               {"group.id": "g"},
		"chooses its own transactional id":               {"transactional.id": "t"},
		"names its clients":                              {"producer.client.id": "p"},
		"restored from their own checkpoints":            {"restore.consumer.auto.offset.reset": "latest"},
		"reads only committed records":                   {"processing.guarantee": config.ExactlyOnceV2, "main.consumer.isolation.level": "read_uncommitted"},
		"needs idempotence":                              {"processing.guarantee": config.ExactlyOnceV2, "enable.idempotence": false},
		"only exactly_once_v2 uses transactions":         {"processing.guarantee": config.AtLeastOnce, "transaction.timeout.ms": 1000},
		"at most 5 requests in flight":                   {"max.in.flight.requests.per.connection": 6},
		"a retry could reorder records":                  {"processing.guarantee": config.AtLeastOnce, "enable.idempotence": false, "max.in.flight": 2},
		"security.protocol is PLAINTEXT, without TLS":    {"ssl.truststore.location": "x"},
		"security.protocol is SSL, without SASL":         {"security.protocol": "SSL", "sasl.username": "x"},
		"the prefix SASL_SSL://":                         {"bootstrap.servers": "SASL_SSL://localhost:1"},
		"quotes are part of a value":                     {"state.dir": `"/data"`},
		"equal keys on one partition":                    {"partitioner.class": config.RoundRobinPartitioner},
		"pose as the server":                             {"security.protocol": "SSL", "enable.ssl.certificate.verification": false},
	} {
		warnings := app(t, settings).Warnings()
		require.Len(t, warnings, 1, want)
		require.Contains(t, warnings[0], want)
	}
	cfg := app(t, config.Map{"auto.offset.reset": "latest", "client.id": "c"})
	require.Empty(t, cfg.Warnings())
	require.Equal(t, "||latest|none|none|", across(cfg, config.AutoOffsetReset))
}

func TestExactlyOnce(t *testing.T) {
	cfg := app(t, config.Map{"processing.guarantee": config.ExactlyOnceV2, "isolation.level": "read_uncommitted", "enable.idempotence": false})
	require.Equal(t, "||read_committed|read_committed|read_committed|", across(cfg, config.IsolationLevel))
	require.EqualValues(t, 100, cfg.Streams().Int(config.CommitIntervalMs))
	require.EqualValues(t, 10000, cfg.Producer().Int(config.TransactionTimeoutMs))
	require.True(t, cfg.Producer().Bool(config.EnableIdempotence))
}

func TestExactlyOnceAndCommittedReadsAreTheDefaults(t *testing.T) {
	const committed = "||read_committed|read_committed|read_committed|"
	cfg := app(t)
	require.Equal(t, config.Setting{Value: config.ExactlyOnceV2, Origin: "default"}, cfg.Explain()["streams"][config.ProcessingGuarantee])
	require.EqualValues(t, 100, cfg.Streams().Int(config.CommitIntervalMs))
	require.Equal(t, committed, across(cfg, config.IsolationLevel))

	cfg = app(t, config.Map{"processing.guarantee": config.AtLeastOnce})
	require.Empty(t, cfg.Warnings())
	require.EqualValues(t, 1000, cfg.Streams().Int(config.CommitIntervalMs))
	require.Equal(t, committed, across(cfg, config.IsolationLevel))

	cfg, err := config.NewReader(config.Map{"bootstrap.servers": "localhost:9092"})
	require.NoError(t, err)
	require.Equal(t, committed, across(cfg, config.IsolationLevel))
}

func TestSettingsThatRuleOutTransactions(t *testing.T) {
	for _, setting := range []string{
		"acks=1", "acks=0", "producer.acks=1", "retries=0", "producer.retries=0", "enable.idempotence=false", "producer.enable.idempotence=false",
		"isolation.level=read_uncommitted", "consumer.isolation.level=read_uncommitted", "main.consumer.isolation.level=read_uncommitted",
		"restore.consumer.isolation.level=read_uncommitted", "global.consumer.isolation.level=read_uncommitted",
	} {
		key, value, _ := strings.Cut(setting, "=")
		cfg := app(t, config.Map{key: value})
		require.Equal(t, config.Setting{Value: config.AtLeastOnce, Origin: "derived from " + setting + " (map)"},
			cfg.Explain()["streams"][config.ProcessingGuarantee])
		require.Contains(t, cfg.Warnings()[0], setting+" (map) rules out transactions, so the app runs at_least_once")
		require.NotContains(t, strings.Join(cfg.Warnings(), "\n"), "has no effect")

		chosen := app(t, config.Map{key: value, "processing.guarantee": config.AtLeastOnce})
		require.Equal(t, cfg.Warnings()[1:], append([]string{}, chosen.Warnings()...), setting)
	}

	cfg, err := config.NewReader(config.Map{"bootstrap.servers": "localhost:9092", "isolation.level": "read_uncommitted"})
	require.NoError(t, err)
	require.Equal(t, "read_uncommitted", cfg.GlobalConsumer().String(config.IsolationLevel))
	require.Empty(t, cfg.Warnings(), "a reader runs no app")
}

func TestOtherSettingsKeepExactlyOnce(t *testing.T) {
	for _, settings := range []config.Map{
		{"commit.interval.ms": 30000}, {"commit.interval.ms": "1h", "transaction.timeout.ms": 1000}, {"linger.ms": "20s"},
		{"max.in.flight.requests.per.connection": 1}, {"max.in.flight.requests.per.connection": 100},
		{"transactional.id": "mine"}, {"delivery.timeout.ms": 1000}, {"request.timeout.ms": "5m"}, {"max.block.ms": 0},
		{"acks": -1, "retries": 1, "enable.idempotence": true, "isolation.level": "read_committed"},
		{"retries": 0, "producer.retries": 3}, {"consumer.retries": 0, "admin.retries": 0}, {"consumer.acks": 1},
		{"isolation.level": "read_uncommitted", "consumer.isolation.level": "read_committed"},
	} {
		require.Equal(t, config.ExactlyOnceV2, app(t, settings).Streams().String(config.ProcessingGuarantee), settings)
	}
}

func TestAnAppGivesUpIdempotenceOnlyIfItWasNotAskedFor(t *testing.T) {
	for _, settings := range []config.Map{{"acks": 1}, {"retries": 0}} {
		cfg := app(t, settings, config.Map{"processing.guarantee": config.AtLeastOnce})
		require.False(t, cfg.Producer().Bool(config.EnableIdempotence))
		require.EqualValues(t, 1, cfg.Producer().Int(config.MaxInFlightRequestsPerConnection))
		require.Len(t, cfg.Warnings(), 1)
		require.Contains(t, cfg.Warnings()[0], "turns off enable.idempotence")

		require.Contains(t, appError(t, settings, config.Map{"enable.idempotence": true}), "because of enable.idempotence=true")
	}
}

func TestStandaloneProducer(t *testing.T) {
	brokers := config.Map{"bootstrap.servers": "localhost:9092"}
	producer := func(settings config.Map) config.View {
		cfg, err := config.NewProducer(brokers, settings)
		require.NoError(t, err)
		require.Empty(t, cfg.Warnings())
		return cfg.Producer()
	}
	p := producer(nil)
	for key, want := range map[string]string{
		"acks": "all", "batch.size": "16384", "linger.ms": "0", "enable.idempotence": "false", "max.in.flight.requests.per.connection": "5",
		"max.block.ms": "60000", "buffer.memory": "33554432", "retries": "2147483647", "delivery.timeout.ms": "120000", "compression.type": "none",
	} {
		require.Equal(t, want, p.String(key), key)
	}
	require.Regexp(t, `^producer-\d+$`, p.String(config.ClientID))
	require.NotEqual(t, p.String(config.ClientID), producer(nil).String(config.ClientID))

	p = producer(config.Map{"transactional.id": "t", "acks": -1, "partitioner.class": "DefaultPartitioner", "linger.ms": "2m"})
	require.True(t, p.Bool(config.EnableIdempotence))
	require.Equal(t, "producer-t", p.String(config.ClientID))
	require.Equal(t, config.DefaultPartitioner, p.String(config.PartitionerClass))
	require.Equal(t, 150*time.Second, p.Duration(config.DeliveryTimeoutMs))
	require.Equal(t, "mine", producer(config.Map{"transactional.id": "t", "client.id": "mine"}).String(config.ClientID))

	_, err := config.NewProducer(brokers, config.Map{"transactional.id": "t", "enable.idempotence": false})
	require.ErrorContains(t, err, "enable.idempotence=false (map) conflicts with transactional.id=t")
	_, err = config.NewProducer(brokers, config.Map{"transactional.id": "t", "acks": 0, "retries": 0, "max.in.flight": 6})
	require.Regexp(t, `(?s)acks=0.*retries=0.*max.in.flight=6`, err.Error())
}

func TestReaderNeedsNoApplicationID(t *testing.T) {
	_, err := config.NewReader(config.Map{"bootstrap.servers": "localhost:9092"})
	require.NoError(t, err)
	_, err = config.NewReader()
	require.ErrorContains(t, err, "bootstrap.servers is required")
}

func TestMemoryBudget(t *testing.T) {
	sizes := func(settings config.Map) []int64 {
		cfg := app(t, settings)
		s := cfg.Streams()
		return []int64{s.Int(config.MemoryMaxBytes) >> 20, s.Int(config.StatestoreCacheMaxBytes) >> 20, cfg.Producer().Int(config.BufferMemory) >> 20}
	}
	require.Equal(t, []int64{512, 32, 32}, sizes(nil))
	require.Equal(t, []int64{64, 4, 4}, sizes(config.Map{"memory.max.bytes": 64 << 20}))
	require.Equal(t, []int64{1952, 512, 32}, sizes(config.Map{"statestore.cache.max.bytes": 512 << 20}))
}

func TestHugeDurationsDoNotOverflow(t *testing.T) {
	d := app(t, config.Map{"task.timeout.ms": int64(1<<63 - 1)}).Streams().Duration(config.TaskTimeoutMs)
	require.Positive(t, d+d)
}

func TestPolicies(t *testing.T) {
	policies := func(settings config.Map) []string {
		s := app(t, settings).Streams()
		return []string{s.String(config.ErrorsDecodePolicy), s.String(config.ErrorsProcessingPolicy), s.String(config.ErrorsProducePolicy)}
	}
	require.Equal(t, []string{"fail", "fail", "fail"}, policies(nil))
	require.Equal(t, []string{"dead_letter", "fail", "dead_letter"}, policies(config.Map{
		"errors.dead.letter.queue.topic.name": "bad",
		"deserialization.exception.handler":   "org.apache.kafka.streams.errors.LogAndContinueExceptionHandler",
		"processing.exception.handler":        "org.apache.kafka.streams.errors.LogAndFailProcessingExceptionHandler",
	}))
}
