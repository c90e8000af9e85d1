package operator_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// Java's old value here is "c", which a regroup would subtract without ever having added it.
func TestSuppressPassesOnTheOldValueThatWasSeen(t *testing.T) {
	db := state.OpenMemory()
	defer db.Close()
	part, err := db.Partition(state.ID{Store: "s"}, true)
	require.NoError(t, err)
	op := task.New(task.Env{Context: context.Background(), Stores: map[string]*state.Partition{"s": part}}, 0).NewOp(0, "suppress")
	var got []store.Change[string]
	text := codec.SerdeOf(serde.String())
	in := operator.Suppress(op, store.Open(op, layout.Suppress("s"), store.Types{Key: text, Value: text}), operator.SuppressConfig{Store: "s", Wait: 2},
		func(_ operator.Ref, c operator.RefChange, _ task.Meta) {
			got = append(got, store.Change[string]{Old: *c.Old.(*string), New: *c.New.(*string), HasOld: c.HasOld, HasNew: c.HasNew})
		})

	values := []string{"a", "b", "c", "d"}
	for i := range int64(3) {
		in(new("k"), operator.RefChange{Old: &values[i], New: &values[i+1], HasOld: true, HasNew: true}, task.Meta{Time: i})
	}
	require.NoError(t, op.Err())
	assert.Equal(t, []store.Change[string]{{Old: "a", New: "d", HasOld: true, HasNew: true}}, got)
}
