package app

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/interop/chaos/check"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestScreeningMatchesItsModelWithoutFaults(t *testing.T) {
	w := check.Workloads[slices.IndexFunc(check.Workloads, func(w check.Workload) bool { return w.Name == "screening" })]
	p := &plan{Builder: streams.NewBuilder()}
	screening(p)
	topology, err := p.Build()
	require.NoError(t, err)
	d, err := testutil.NewDriver(topology, testutil.Partitions(1))
	require.NoError(t, err)
	defer d.Close()

	topics, feed := map[string][]*kgo.Record{}, w.NewFeed(rand.New(rand.NewPCG(1, 1)))
	for range 80 {
		require.NoError(t, d.Advance(check.Tick))
		for _, r := range feed(d.Now()) {
			topics["scans"] = append(topics["scans"], r)
			require.NoError(t, testutil.Input(d, textTopic("scans")).SendAt(string(r.Key), string(r.Value), r.Timestamp))
		}
	}
	admitted, err := testutil.Output(d, textTopic("admitted")).Read()
	require.NoError(t, err)
	for _, r := range admitted {
		topics["admitted"] = append(topics["admitted"], &kgo.Record{Key: []byte(r.Key), Value: []byte(r.Value)})
	}
	rows, err := testutil.Latest(d, serde.NewTopic("test-queues-changelog", serde.String(), serde.JSON[json.RawMessage]()))
	require.NoError(t, err)

	evidence := check.Evidence{Topics: topics, Stores: map[string][]check.Copy{"queues": {{Rows: rows}}}}
	var whole, short check.Verdict
	w.Judge(evidence, &whole)
	require.Empty(t, whole.Examples)
	require.Positive(t, d.Dropped()["duplicate"])
	topics["admitted"] = topics["admitted"][1:]
	w.Judge(evidence, &short)
	require.Equal(t, 1, short.Lost)
}
