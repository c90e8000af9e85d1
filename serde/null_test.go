package serde_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
)

func errorOfNull[T any](s serde.Serde[T]) error {
	_, err := s.Decode(nil, []byte(" null "))
	return err
}

func TestJSONNullIsAValueOnlyOfTypesThatWriteIt(t *testing.T) {
	type row struct{ N int }
	for i, err := range []error{
		errorOfNull(serde.JSON[row]()), errorOfNull(serde.Jackson[row]()), errorOfNull(serde.JSON[int]()),
		errorOfNull(serde.JSON[string]()), errorOfNull(serde.JSON[time.Time]()), errorOfNull(serde.JSON[[2]int]()),
	} {
		require.ErrorIs(t, err, serde.ErrNull, i)
	}
	for i, err := range []error{
		errorOfNull(serde.JSON[*row]()), errorOfNull(serde.JSON[[]row]()), errorOfNull(serde.JSON[map[string]int]()),
		errorOfNull(serde.JSON[any]()), errorOfNull(serde.JSON[serde.Optional[row]]()),
	} {
		require.NoError(t, err, i)
	}
	v, err := serde.Nullable(serde.JSON[row]()).Decode(nil, []byte("null"))
	require.NoError(t, err)
	assert.True(t, v.IsNull())
}
