package state_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// sendOne passes one record through a topology that skips bad records, and commits.
func sendOne(t *testing.T, build func(in streams.Stream[string, string])) error {
	t.Helper()
	b := streams.NewBuilder()
	build(streams.From(b, apptest.TextTopic("in")))
	d, err := testutil.NewDriver(apptest.Build(t, b), testutil.Settings(config.Map{"errors.processing.policy": "skip", "errors.produce.policy": "skip"}))
	require.NoError(t, err)
	defer d.Close()
	if err := testutil.Input(d, apptest.TextTopic("in")).Send("k", "v"); err != nil {
		return err
	}
	return d.Commit()
}

func storeOne[V any](t *testing.T, v V) error {
	t.Helper()
	return sendOne(t, func(in streams.Stream[string, string]) {
		streams.Aggregate(in.GroupByKey(), "s", func(string, string, V) (V, error) { return v, nil }, streams.ValueSerde(serde.JSON[V]()))
	})
}

func TestAStoreDropsNoUnexportedField(t *testing.T) {
	type mean struct {
		Sum     int
		n       int
		scratch int `json:"-"`
	}
	type tree struct {
		At     time.Time
		Means  map[string][]serde.Optional[mean]
		Parent *tree
	}
	const lost = "the field n of state_test.mean is not exported"
	within := func(m mean) tree {
		return tree{time.Now(), nil, &tree{Means: map[string][]serde.Optional[mean]{"a": {serde.None[mean](), serde.Some(m)}}}}
	}
	assert.ErrorContains(t, storeOne(t, mean{Sum: 1, n: 1}), lost)
	assert.ErrorContains(t, storeOne(t, within(mean{n: 1})), lost)
	assert.NoError(t, storeOne(t, within(mean{Sum: 1, scratch: 1})))
}

func TestAProcessorCannotWriteWhatFinalWouldMiss(t *testing.T) {
	write := func(final bool) error {
		return sendOne(t, func(in streams.Stream[string, string]) {
			counts := streams.WindowBy(in.GroupByKey(), streams.Tumbling(time.Hour, 0)).Count("n")
			if final {
				streams.Final(counts).ForEach(func(streams.Windowed[string], int64) error { return nil })
			}
			streams.Process(in, "mend", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
				rows, err := counts.Store().Open(task)
				return func(r streams.Record[string, string]) error {
					return rows.Put(streams.Windowed[string]{Key: r.Key, Start: r.Time.Truncate(time.Hour)}, 7)
				}, err
			}, streams.UseStore(counts.Store()))
		})
	}
	assert.ErrorContains(t, write(true), `writes to "n", the store of a table with Final`)
	assert.NoError(t, write(false))
}
