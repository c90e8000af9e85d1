package freshet_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var (
	lines  = serde.NewTopic("lines", serde.String(), serde.String())
	counts = serde.NewTopic("word-counts", serde.String(), serde.Int64())
)

func wordCount() (*streams.Topology, error) {
	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, lines), func(_, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(strings.ToLower(line)) {
			emit(word)
		}
		return nil
	})
	streams.GroupBy(words, func(_, word string) string { return word }).Count("counts").To(counts)
	return b.Build()
}

func serve(ctx context.Context, brokers string) error {
	topology, err := wordCount()
	if err != nil {
		return err
	}
	cfg, err := config.New(config.Map{
		"application.id":    "wordcount",
		"bootstrap.servers": brokers,
	}, config.Env("WORDCOUNT"))
	if err != nil {
		return err
	}
	app, err := streams.New(topology, cfg)
	if err != nil {
		return err
	}
	return app.Run(ctx)
}

func TestTheFirstProgramInTheDocs(t *testing.T) {
	t.Setenv("WORDCOUNT_STATE_DIR", t.TempDir())
	c := kafkatest.Embedded(t)
	c.CreateExactTopic(t, lines.Name, 2)
	c.CreateExactTopic(t, counts.Name, 2)
	c.Produce(t, &kgo.Record{Topic: lines.Name, Value: []byte("To be or not to be")})
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- serve(ctx, c.Addr()) }()
	assert.EventuallyWithT(t, func(collect *assert.CollectT) {
		got := map[string]byte{}
		for _, r := range c.ReadAll(t, counts.Name) {
			got[string(r.Key)] = r.Value[7]
		}
		assert.Equal(collect, map[string]byte{"to": 2, "be": 2, "or": 1, "not": 1}, got)
	}, time.Minute, 20*time.Millisecond)
	stop()
	require.NoError(t, <-ended)
}
