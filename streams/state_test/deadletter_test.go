package state_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/proxy"
	"github.com/freshet-go/freshet/streams"
)

// badRecord has parts of these sizes, and fails with a text of that size.
type badRecord struct {
	key, value, header, text int
	omitted                  string
}

// checkLetters runs an app on the records, with a dead letter topic of that limit.
func checkLetters(t *testing.T, c *kafkatest.Cluster, limit int, settings config.Map, records ...badRecord) {
	in, dead := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "dead", 1, "max.message.bytes="+strconv.Itoa(limit))
	writer := c.With(kgo.ProducerBatchMaxBytes(1_048_588))
	for _, r := range records {
		writer.Produce(t, &kgo.Record{Topic: in, Key: make([]byte, r.key), Value: make([]byte, r.value), Headers: []kgo.RecordHeader{{Key: "h", Value: make([]byte, r.header)}}})
	}
	b := streams.NewBuilder()
	streams.Annotate(streams.From(b, apptest.TextTopic(in))).ForEach(func(_ string, v streams.Annotated[string]) error {
		return errors.New(strings.Repeat("e", records[v.Offset].text))
	})
	// Without compression, the broker counts what the producer does.
	totals := apptest.New(t, c, apptest.Build(t, b), settings, config.Map{config.ErrorsDeadLetterQueueTopicName: dead, config.CompressionType: "none"}).ToEnd()
	assert.EqualValues(t, len(records), totals.Dropped["dead_lettered"])

	letters := c.ReadAll(t, dead)
	require.Len(t, letters, len(records))
	for i, letter := range letters {
		want, headers := records[i], map[string]string{}
		for _, h := range letter.Headers {
			headers[strings.TrimPrefix(h.Key, "__streams.errors.")] = string(h.Value)
		}
		require.Equal(t, want.omitted, headers["freshet.errors.omitted"], i)
		assert.Equal(t, []string{in, "0", strconv.Itoa(i)}, []string{headers["topic"], headers["partition"], headers["offset"]})
		kept := func(part string, size int) int {
			if strings.Contains(want.omitted, part) {
				return 0
			}
			return size
		}
		assert.Equal(t, []int{kept("key", want.key), kept("value", want.value), kept("headers", want.header)},
			[]int{len(letter.Key), len(letter.Value), len(headers["h"])}, i)
		assert.Equal(t, kept("message", 1) > 0, headers["message"] != "", i)
	}
}

func TestADeadLetterLeavesOutWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	for limit, records := range map[int][]badRecord{
		1_048_588: {{1, 1, 1, 10, ""}, {1, 1_048_490, 1, 10, "value"}, {1_048_490, 1, 1, 10, "key"}, {1, 1, 1_048_480, 10, "headers"}, {1, 1, 1, 2 << 20, ""}},
		2000:      {{1, 1, 1, 10, ""}, {1, 1000, 1, 9000, "stacktrace"}, {3000, 5000, 4000, 10, "value,headers,key"}, {1, 5000, 1, 9000, "value,stacktrace"}},
		330:       {{1, 100, 50, 9000, "value,headers,key,stacktrace,message,exception"}},
	} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) { checkLetters(t, c, limit, config.Map{}, records...) })
		})
	}
}

func TestADeadLetterFitsALimitThatCannotBeRead(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		p := kafkatest.NewProxy(t, c)
		p.Apply(proxy.Action{OnReply: func(r kmsg.Response) {
			for i := range r.(*kmsg.DescribeConfigsResponse).Resources {
				r.(*kmsg.DescribeConfigsResponse).Resources[i].ErrorCode = kerr.TopicAuthorizationFailed.Code
			}
		}}, kmsg.DescribeConfigs)
		checkLetters(t, c, 2000, viaProxy(p), badRecord{1, 1, 1, 10, ""}, badRecord{1, 5000, 1, 10, "value"})
	})
}

func TestAnAppStopsIfNotEvenAPositionFitsItsDeadLetterTopic(t *testing.T) {
	t.Parallel()
	c, b := kafkatest.Embedded(t), streams.NewBuilder()
	in, dead := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "dead", 1, "max.message.bytes=100")
	c.Produce(t, apptest.Records(in, "k=v")...)
	streams.From(b, apptest.TextTopic(in)).ForEach(func(_, _ string) error { return errors.New("bad") })
	app := apptest.New(t, c, apptest.Build(t, b), config.Map{config.ErrorsDeadLetterQueueTopicName: dead})
	assert.Regexp(t, "has no room for a dead letter .* raise its max.message.bytes: .*offset 0: bad", app.StartToEnd().Wait())
	assert.Empty(t, app.Totals().Dropped)
}

func TestARecordWithManyHeadersIsSent(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		in, out, b := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1), streams.NewBuilder()
		headers := make([]kgo.RecordHeader, 100_000)
		for i := range headers {
			headers[i] = kgo.RecordHeader{Key: "ab", Value: []byte("c")}
		}
		c.Produce(t, &kgo.Record{Topic: in, Key: []byte("k"), Value: []byte("v"), Headers: headers})
		streams.From(b, apptest.TextTopic(in)).To(apptest.TextTopic(out))
		apptest.New(t, c, apptest.Build(t, b)).ToEnd()
		sent := c.ReadAll(t, out)
		require.Len(t, sent, 1)
		assert.Len(t, sent[0].Headers, len(headers))
	})
}
