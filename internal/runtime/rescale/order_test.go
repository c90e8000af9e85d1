package rescale_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/rescale"
)

func TestRecordsFromSeveralPartitionsMayNotWaitBehindAnInputWithOne(t *testing.T) {
	plan := func(partitions int32, waiting bool) error {
		_, err := rescale.NewPlan(rescale.Cut{
			ApplicationID: "app", Partitions: map[string]int32{"in": 4, "app-words-repartition": 4},
			Outline: &graph.Outline{Subs: []graph.SubOutline{
				{Inputs: []graph.InputOutline{{Topic: "in"}}},
				{Inputs: []graph.InputOutline{{Topic: "app-words-repartition", Role: graph.Repartition}}},
			}},
			Read: func(tp record.TopicPartition, yield func(*record.Record) error) error {
				if waiting && tp.Partition == 3 {
					return yield(&record.Record{Key: []byte("k")})
				}
				return nil
			},
		}, rescale.Target{ApplicationID: "clone", Inputs: map[string]rescale.Input{"in": {Partitions: partitions, Offsets: make([]int64, partitions), Remade: true}}})
		return err
	}
	require.ErrorContains(t, plan(1, true), "the input in was made again with one partition, while records from its 4 wait in app-words-repartition")
	require.NoError(t, plan(1, false))
	require.NoError(t, plan(2, true))
}
