package state_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// These stand for one type in three releases. A program cannot have two types of one name, so
// sameName does away with that difference.
type (
	withTotal struct{ Total int64 }
	withNote  struct {
		Note  string
		Total int64
	}
	withCents struct{ Cents int64 }
)

func sameName[A, B any]() streams.Option {
	return streams.RenamedType(fmt.Sprintf("%T", *new(A)), fmt.Sprintf("%T", *new(B)))
}

// everyPlace keeps values of a type in each kind of store and internal topic, and uses it as a key.
func everyPlace[T any](t *testing.T) *streams.Topology {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[T]()))
	topic := func(name string) serde.Topic[string, T] { return serde.NewTopic(name, serde.String(), serde.JSON[T]()) }
	in := streams.From(b, topic("in"))
	in.ToTable("rows").Suppress("held", time.Minute)
	in.Repartition("moved")
	streams.LeftJoinStreams(in, streams.From(b, apptest.TextTopic("other")), "met", streams.JoinWindow{After: time.Minute},
		func(string, T, serde.Optional[string]) (string, error) { return "", nil })
	streams.FromTable(b, topic("versions"), streams.Versioned(time.Hour))
	streams.FromTable(b, topic("source"), streams.SourceAsChangelog())
	streams.FromGlobal(b, topic("global"))
	streams.DeduplicateBy(in, "seen", time.Hour, func(_ string, v T) T { return v })
	keyed := streams.From(b, serde.NewTopic("keyed", serde.JSON[T](), serde.String()))
	streams.WindowBy(keyed.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("windows")
	return apptest.Build(t, b)
}

func TestTheCheckSeesFieldsWhereverTheyAreKept(t *testing.T) {
	t.Parallel()
	saved, place := everyPlace[withTotal](t).Describe(), regexp.MustCompile(`(?:(\w+) of the )?(?:store|topic) (\S+)`)
	places := func(after *streams.Topology, name, field string) (found []string) {
		hazards, err := after.CheckUpgrade(strings.ReplaceAll(saved, "withTotal", name))
		require.NoError(t, err)
		for _, h := range hazards {
			assert.Contains(t, h.Text, field)
			m := place.FindStringSubmatch(h.Text)
			found = append(found, fmt.Sprintf("%s: %s %s", h.Risk, m[2], m[1]))
		}
		return found
	}
	keys := []string{"misreads: seen keys", "misreads: windows keys"}
	assert.ElementsMatch(t, keys, places(everyPlace[withNote](t), "withNote", "the field Note is new"))
	assert.ElementsMatch(t, append(keys, "misreads: rows values", "misreads: held values", "misreads: met-this-join-store values",
		"misreads: versions values", "needs care: <app>-moved-repartition ", "needs care: source ",
	), places(everyPlace[withCents](t), "withCents", "the field Total is gone, and Cents is new"))

	// An earlier release described no fields. Its file passes, and then has them.
	path, old := filepath.Join(t.TempDir(), "topology.txt"), regexp.MustCompile(`(?m)^(    |  topic ).*\n`).ReplaceAllString(saved, "")
	require.NotContains(t, old, "{")
	require.NoError(t, os.WriteFile(path, []byte("# Release 1\n"+old), 0o600))
	testutil.CheckUpgrade(t, everyPlace[withTotal](t), path)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "# Release 1\n"+saved, string(text))
}

// following joins each left row, whose Total names a right row, to that row.
func following[L any](t *testing.T, c *kafkatest.Cluster, total func(L) int64) *streams.Topology {
	b := streams.NewBuilder()
	left := streams.FromTable(b, serde.NewTopic(c.Name("left"), serde.String(), serde.JSON[L]()), streams.StoreName("left"))
	right := streams.FromTable(b, apptest.TextTopic(c.Name("right")), streams.StoreName("right"))
	refer := func(_ string, l L) (string, bool) { return fmt.Sprint(total(l)), true }
	streams.JoinForeignKey(left, right, "inner", refer, func(_ string, _ L, r string) (string, error) { return r, nil }).
		To(apptest.TextTopic(c.Name("inner")))
	streams.LeftJoinForeignKey(left, right, "outer", refer, func(_ string, _ L, r serde.Optional[string]) (string, error) { return r.Or("none"), nil }).
		To(apptest.TextTopic(c.Name("outer")))
	return apptest.Build(t, b)
}

func TestRowsFollowTheirForeignKeyAfterAFieldIsAdded(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	left, right, disk := c.CreateTopic(t, "left", 1), c.CreateTopic(t, "right", 1), config.Map{config.StateDir: t.TempDir()}
	inner, outer := c.CreateTopic(t, "inner", 1), c.CreateTopic(t, "outer", 1)
	awaitRows := func(topic string, want map[string]string) {
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			rows := map[string]string{}
			for _, r := range c.ReadAll(t, topic) {
				rows[string(r.Key)] = string(r.Value)
			}
			assert.Equal(collect, want, rows)
		}, apptest.Patience, 20*time.Millisecond)
	}
	c.Produce(t, apptest.Records(right, "1=red", "2=blue")...)
	c.Produce(t, apptest.Records(left, `a={"Total":1}`, `b={"Total":2}`)...)
	apptest.New(t, c, following(t, c, func(l withTotal) int64 { return l.Total }), disk).ToEnd()
	awaitRows(inner, map[string]string{"a": "red", "b": "blue"})

	c.Produce(t, apptest.Records(right, "1=green", "2=null")...)
	apptest.New(t, c, following(t, c, func(l withNote) int64 { return l.Total }), disk, sameName[withTotal, withNote]()).ToEnd()
	awaitRows(inner, map[string]string{"a": "green", "b": ""})
	awaitRows(outer, map[string]string{"a": "green", "b": "none"})
}
