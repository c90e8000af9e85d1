package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/examples/shop/pipeline"
	"github.com/freshet-go/freshet/internal/kafkatest/shopmodel"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestTheDemo(t *testing.T) {
	t.Parallel()
	var out, log bytes.Buffer
	require.Zero(t, command().Execute(t.Context(), nil, &out, &log), log.String())
	assert.NotContains(t, log.String(), "WARN")
	assert.Equal(t, `shop.unpaid	14	1400
shop.unpaid	24	2400
shop.unpaid	4	400
shop.revenue	DE/2025-10-25	900
shop.revenue	DE/2025-10-26	7200
shop.revenue	DE/2025-10-27	6300
shop.revenue	FR/2025-10-26	3400
shop.revenue	FR/2025-10-27	6600
shop.revenue	PL/2025-10-25	1200
shop.revenue	PL/2025-10-26	4400
shop.top	2025-10-25T21:00:00Z	tea,mug,pot
shop.top	2025-10-25T22:00:00Z	mug,tea,pot
shop.top	2025-10-26T22:00:00Z	tea,mug,pot
shop.top	2025-10-26T23:00:00Z	tea,mug,urn
shop.suspects	p12	c0
`, out.String())
}

func TestResultsEqualTheModelsUnderShuffledSchedules(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		input, bounded := shopmodel.Generate(rand.New(rand.NewPCG(seed, 0)), 400), seed%2 == 0
		if !bounded {
			input = append(input, shopmodel.Closing()...) // One later moment must be enough for every result.
		}
		due, err := shopmodel.Due(input)
		require.NoError(t, err)
		got := drive(t, input, seed, bounded)
		require.Len(t, due, 6)
		for output := range due {
			assert.ElementsMatch(t, due[output], got[output], "%s, seed %d", output, seed)
		}
	}
}

// drive gives the inputs unequal partition counts, and a partitioner of their own.
func drive(t *testing.T, input []shopmodel.Record, seed uint64, bounded bool) shopmodel.Results {
	log, totals := new(testutil.Sink[int64, int64]), new(testutil.Sink[int64, pipeline.Totals])
	topology, err := pipeline.New(&pipeline.Tables{OrderLog: log, CustomerTotals: totals}).Build()
	require.NoError(t, err)
	counts, opts := map[string]int{}, []testutil.Option{testutil.Shuffle(seed)}
	for i, topic := range shopmodel.Inputs {
		counts[topic] = 1 + (i+int(seed))%3
		opts = append(opts, testutil.Partitions(counts[topic], topic))
	}
	d, err := testutil.NewDriver(topology, opts...)
	require.NoError(t, err)
	defer d.Close()
	for _, r := range input {
		in := testutil.Input(d, serde.NewTopic(r.Topic, serde.Bytes(), serde.Bytes())).Partition(r.Partition(counts[r.Topic]))
		require.NoError(t, in.SendRecord(streams.Record[[]byte, []byte]{Key: r.Key, Value: r.Value, NullValue: r.Value == nil}))
	}
	if require.NoError(t, d.Commit()); bounded {
		require.NoError(t, d.CloseWindows())
	}
	for reason := range d.Dropped() {
		assert.Equal(t, "unmatched", reason)
	}

	got := shopmodel.Results{}
	for _, topic := range outputs {
		results, err := testutil.Output(d, topic).Read()
		require.NoError(t, err)
		for _, r := range results {
			got[topic.Name] = append(got[topic.Name], r.Key+" "+r.Value)
			require.WithinDuration(t, d.Now(), r.Time, 0, "its timestamp is the time of writing")
		}
	}
	for _, r := range log.Records() {
		got[shopmodel.OrderLog] = append(got[shopmodel.OrderLog], fmt.Sprint(r.Key, r.Value))
	}
	rows := map[int64]pipeline.Totals{}
	for _, r := range totals.Records() {
		if rows[r.Key] = r.Value; r.NullValue {
			delete(rows, r.Key)
		}
	}
	for customer, row := range rows {
		got[shopmodel.CustomerTotals] = append(got[shopmodel.CustomerTotals], fmt.Sprint(customer, row.Orders, row.Cents))
	}
	return got
}
