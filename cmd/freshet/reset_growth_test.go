package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
)

func TestAResetNeverLeavesATablesRowsInOtherTasks(t *testing.T) {
	t.Parallel()
	for _, grown := range []string{"rows", "asks"} {
		t.Run(grown+" have grown", func(t *testing.T) {
			t.Parallel()
			kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
				a, b := newTestApp(t, c, c.Name("shop")), streams.NewBuilder()
				rows, asks, out := c.CreateTopic(t, "rows", 2), c.CreateTopic(t, "asks", 2), c.CreateTopic(t, "out", 1)
				table := streams.FromTable(b, apptest.TextTopic(rows), streams.StoreName("rows"), streams.SourceAsChangelog())
				streams.Join(streams.From(b, apptest.TextTopic(asks)), table, "found", func(_, _, row string) (string, error) { return row, nil }).To(apptest.TextTopic(out))
				topology, counts := apptest.Build(t, b), map[string]int32{rows: 2, asks: 2}
				var pairs []string
				for i := range 20 {
					pairs = append(pairs, fmt.Sprint("k", i, "=v"))
				}
				a.sendAt(rows, 2, 0, pairs...)
				a.run(topology)
				counts[c.Name(grown)] = 3
				a.grow(c.Name(grown), 3)
				a.run(topology)

				a.reset("--to", "latest", "--execute")
				a.sendAt(asks, counts[asks], time.Second, pairs...)
				err := a.instanceOf(topology).StartToEnd().Wait()
				require.ErrorContains(t, err, "--input-topics "+rows+" --to earliest")
				require.Empty(t, apptest.Pairs(t, c, out))

				a.reset("--input-topics", rows, "--to", "earliest", "--execute")
				a.run(topology)
				assert.ElementsMatch(t, pairs, apptest.Pairs(t, c, out))
			})
		})
	}
}
