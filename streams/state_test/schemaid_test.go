package state_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

const keyID, valueID = "__key_schema_id", "__value_schema_id"

// avroText returns a serde of Avro strings, and the id of their schema as a header has it.
func avroText(t *testing.T) (serde.Serde[string], []byte) {
	r := registrytest.Start(t)
	id, _, err := r.RegisterSchema("texts", sr.Schema{Schema: `"string"`})
	require.NoError(t, err)
	cfg, err := config.NewProducer(config.Map{config.BootstrapServers: "127.0.0.1:9092", config.SchemaRegistryURL: r.URL()})
	require.NoError(t, err)
	client, err := registry.New(cfg)
	require.NoError(t, err)
	s, err := registry.Avro[string](client, `"string"`)
	require.NoError(t, err)
	return s, binary.BigEndian.AppendUint32([]byte{0}, uint32(id))
}

func TestASchemaIdHeaderGoesOnOnlyWithItsOwnBytes(t *testing.T) {
	t.Parallel()
	avro, id := avroText(t)
	type stream = streams.Stream[string, string]
	same := func(_ *streams.Builder, s stream) stream { return s }
	longer := func(_ *streams.Builder, s stream) stream {
		return streams.MapValues(s, func(_, v string) (string, error) { return v + "!", nil })
	}
	cached := func(_ *streams.Builder, s stream) stream { return s.ToTable("rows").ToStream() }
	held := func(b *streams.Builder, s stream) stream {
		rows := streams.FromTable(b, serde.NewTopic("rows", avro, avro), streams.StoreName("rows"), streams.Versioned(time.Hour))
		return streams.LeftJoin(s, rows, "held", func(_, v string, _ serde.Optional[string]) (string, error) { return v, nil }, streams.JoinGrace(time.Second))
	}
	text, json := serde.String(), serde.JSON[string]()
	for name, tc := range map[string]struct {
		in, out serde.Serde[string]
		steps   func(*streams.Builder, stream) stream
		value   string
		kept    []string
	}{
		"encoded anew":      {avro, avro, same, "\x00\x00\x00\x00\x01\x02v", nil},
		"as JSON":           {avro, json, same, `"v"`, nil},
		"as text":           {avro, text, same, "v", nil},
		"as text, later":    {avro, text, cached, "v", nil},
		"in a grace buffer": {avro, text, held, "v", nil},
		"copied":            {text, text, same, "\x02v", []string{keyID, valueID}},
		"copied, later":     {text, text, cached, "\x02v", []string{keyID, valueID}},
		"only the key":      {text, text, longer, "\x02v!", []string{keyID}},
	} {
		t.Run(name, func(t *testing.T) {
			b := streams.NewBuilder()
			tc.steps(b, streams.From(b, serde.NewTopic("in", tc.in, tc.in))).To(serde.NewTopic("out", tc.out, tc.out))
			d, err := testutil.NewDriver(apptest.Build(t, b), testutil.Partitions(1))
			require.NoError(t, err)
			defer func() { assert.NoError(t, d.Close()) }()
			headers := []serde.Header{{Key: "trace"}, {Key: keyID, Value: id}, {Key: valueID, Value: id}}
			for _, at := range []int64{1, 60} {
				r := streams.Record[string, string]{Key: "\x02k", Value: "\x02v", Headers: headers, Time: time.Unix(at, 0)}
				require.NoError(t, testutil.Input(d, apptest.TextTopic("in")).SendRecord(r))
			}
			got, err := testutil.Output(d, apptest.TextTopic("out")).Read()
			require.NoError(t, err)
			require.NotEmpty(t, got)
			var names []string
			for _, h := range got[0].Headers {
				names = append(names, h.Key)
			}
			assert.Equal(t, append([]string{"trace"}, tc.kept...), names)
			assert.Equal(t, tc.value, got[0].Value)
		})
	}
}

func TestTablesOfATopicWithSchemaIdsInHeaders(t *testing.T) {
	t.Parallel()
	avro, id := avroText(t)
	c := kafkatest.Embedded(t)
	rows := serde.NewTopic(c.CreateTopic(t, "rows", 1), avro, avro)
	headers := []kgo.RecordHeader{{Key: keyID, Value: id}, {Key: valueID, Value: id}}
	c.Produce(t, &kgo.Record{Topic: rows.Name, Key: []byte("\x02k"), Value: []byte("\x02v"), Headers: headers},
		&kgo.Record{Topic: rows.Name, Key: []byte("\x02e"), Value: []byte("\x00"), Headers: headers})

	asks, out := c.CreateTopic(t, "asks", 1), c.CreateTopic(t, "out", 1)
	c.Produce(t, apptest.Records(asks, "k=?", "e=?")...)
	b := streams.NewBuilder()
	streams.JoinGlobal(streams.From(b, apptest.TextTopic(asks)), streams.FromGlobal(b, rows),
		func(k, _ string) (string, bool) { return k, true }, func(_, _, row string) (string, error) { return row + "!", nil }).To(apptest.TextTopic(out))
	apptest.New(t, c, apptest.Build(t, b), config.Map{config.ProcessingGuarantee: config.AtLeastOnce}).ToEnd()
	assert.Equal(t, []string{"k=v!", "e=!"}, apptest.Pairs(t, c, out))

	cfg, err := config.NewReader(config.Map{config.BootstrapServers: c.Addr()})
	require.NoError(t, err)
	m, err := globalstate.New(cfg)
	require.NoError(t, err)
	defer func() { assert.NoError(t, m.Close()) }()
	table, err := globalstate.NewTable(m, rows)
	require.NoError(t, err)
	require.NoError(t, m.Load(t.Context()))
	got, _, err := table.Get(t.Context(), "k")
	require.NoError(t, err)
	assert.Equal(t, "v", got)
}
