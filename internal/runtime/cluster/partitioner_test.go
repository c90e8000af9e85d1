package cluster

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
)

func TestAStoreWithOtherKeysDoesNotDecideThePartitioner(t *testing.T) {
	const tasks = 2
	sighting := func(key []byte, partition int32) (k graph.Keyed) {
		k.Key, k.Partition = key, partition
		return k
	}
	random := rand.New(rand.NewPCG(1, 0))
	for _, want := range record.PartitionerIDs {
		for range 20 {
			var own, other []graph.Keyed
			for range 16 {
				key := fmt.Append(nil, random.Int64())
				own = append(own, sighting(key, record.PartitionerNamed(want).Place(key, 3)))
			}
			for range 1000 {
				other = append(other, sighting(fmt.Append(nil, random.Int64(), random.Int64()), random.Int32N(tasks)))
			}
			w := witnesses{
				home:   graph.Home{Inputs: []graph.Input{{Topic: "in", Node: &graph.Node{Source: new(graph.Source)}}}},
				counts: map[string]int32{"in": 3}, changelogs: map[string][]graph.Keyed{"ids": other},
			}
			name, known := w.partitioner(t.Context(), tasks)
			require.True(t, known)
			require.Empty(t, name, "the input has no keys to tell it by")

			w.inputs = map[string][]graph.Keyed{"in": own}
			name, _ = w.partitioner(t.Context(), tasks)
			require.Equal(t, want, name)
		}
	}
}
