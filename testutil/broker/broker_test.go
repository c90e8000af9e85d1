package broker_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/testutil/broker"
)

func TestTopicCreationOnFirstUse(t *testing.T) {
	auto := []broker.Option{broker.AutoCreateTopics(), broker.DefaultPartitions(3)}
	for name, tc := range map[string]struct {
		opts       []broker.Option
		topic      string
		allow      bool
		partitions int
	}{
		"off by default":       {nil, "t", true, 0},
		"on":                   {auto, "t", true, 3},
		"client does not want": {auto, "t", false, 0},
		"illegal name":         {auto, "a b", true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			_, c := start(t, tc.opts...)
			req := kmsg.NewPtrMetadataRequest()
			req.Topics, req.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &tc.topic}}, tc.allow
			resp, err := req.RequestWith(t.Context(), c.Client(t))
			require.NoError(t, err)
			assert.Len(t, resp.Topics[0].Partitions, tc.partitions)
			assert.Equal(t, tc.partitions == 0, resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code)
		})
	}
}

func TestCreateTopic(t *testing.T) {
	b, c := start(t)
	require.NoError(t, b.CreateTopic("t", 2))
	c.Produce(t, record("t", "kept"))
	require.NoError(t, b.CreateTopic("t", 5))
	assert.Equal(t, []string{"kept"}, values(t, c, "t"))

	assert.ErrorContains(t, b.CreateTopic("a/b", 1), "letters, digits")
	assert.ErrorContains(t, b.CreateTopic("u", 0), "0 partitions")
	b.Close()
	assert.ErrorContains(t, b.CreateTopic("u", 1), "closed")
}

func TestStartNamesTheProblem(t *testing.T) {
	used, damaged, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	running, _ := start(t, broker.DataDir(used))
	old, _ := start(t, broker.DataDir(damaged))
	old.Close()
	require.NoError(t, os.WriteFile(filepath.Join(damaged, "freshet-broker", "meta.json"), []byte("{"), 0o600))

	for want, option := range map[string]broker.Option{
		"the form is 127.0.0.1:9092": broker.Listen("9092"),
		"only loopback":              broker.Listen(":0"),
		"choose another port":        broker.Listen(running.Addr()),
		"another broker is using":    broker.DataDir(used),
		"writable folder":            broker.DataDir(file),
		"delete it to start empty":   broker.DataDir(damaged),
		"partition count is 0":       broker.DefaultPartitions(0),
		"must be positive":           broker.AcksMetricsIdle(-time.Second),
	} {
		_, err := broker.Start(option)
		assert.ErrorContains(t, err, want)
	}
}

func TestSurvivesWhatIsNotKafka(t *testing.T) {
	b, c := start(t)
	for _, junk := range []string{
		"GET /metrics HTTP/1.1\r\n\r\n",
		"\x00\x00\x00\x00",                                         // an empty request
		"\x00\x00\x00\x0a\x7f\x00\x00\x00\x00\x00\x00\x01\xff\xff", // an unknown API key
		"\x00\x00\x00\x0a\x00\x00\x00\x07\x00\x00\x00\x01\xff\xff", // a produce request with no body
	} {
		conn, err := net.Dial("tcp", b.Addr())
		require.NoError(t, err)
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err = io.WriteString(conn, junk)
		require.NoError(t, err)
		reply, err := io.ReadAll(conn)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, "%q", junk)
		assert.Empty(t, reply)
		require.NoError(t, conn.Close())
	}
	topic := c.CreateTopic(t, "t", 1)
	c.Produce(t, record(topic, "v"))
	assert.Equal(t, []string{"v"}, values(t, c, topic))
}
