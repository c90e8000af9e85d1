package codec_test

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

func TestNullAndEmptyStayApart(t *testing.T) {
	c := codec.New(serde.Nullable(serde.String()))
	for v, want := range map[serde.Optional[string]][]byte{serde.None[string](): nil, serde.Some(""): {}, serde.Some("a"): {'a'}} {
		data, err := c.Encode(nil, v)
		require.NoError(t, err)
		assert.Equal(t, want, data)
		back, err := c.Decode(nil, data)
		require.NoError(t, err)
		assert.Equal(t, v, back)
	}

	data, err := codec.New(serde.Bytes()).Encode(nil, nil)
	require.NoError(t, err)
	assert.Equal(t, []byte{}, data)

	data, err = codec.New(serde.JSON[serde.Optional[int]]()).Encode(nil, serde.None[int]())
	require.NoError(t, err)
	assert.Nil(t, data, "null is Kafka's null whatever the serde")
}

// Optional has the name and the method, but is not serde's.
type Optional[T any] struct{}

func (Optional[T]) IsNull() bool { return true }

func TestOnlyOptionalIsNull(t *testing.T) {
	assert.Nil(t, codec.NullTest[*int]())
	assert.Nil(t, codec.NullTest[any]())
	assert.Nil(t, codec.NullTest[serde.Header]())
	assert.Nil(t, codec.NullTest[Optional[int]]())
	assert.Nil(t, codec.NullTest[*serde.Optional[int]]())
	assert.Nil(t, codec.NullTest[struct{ serde.Optional[int] }]())

	isNull := codec.NullTest[serde.Optional[serde.Optional[[]int]]]()
	assert.True(t, isNull(serde.None[serde.Optional[[]int]]()))
	assert.False(t, isNull(serde.Some(serde.None[[]int]())))
}

func TestPanicsBecomeErrors(t *testing.T) {
	c := codec.New(serde.Funcs(
		func([]byte, int) ([]byte, error) { panic("in append") },
		func([]byte) (int, error) { panic(io.EOF) },
	))
	var p *codec.Panic
	_, err := c.Encode(nil, 1)
	require.ErrorAs(t, err, &p)
	require.EqualError(t, err, "panic: in append")
	assert.Contains(t, p.Stack, "TestPanicsBecomeErrors")

	_, err = c.Decode(nil, []byte{})
	require.EqualError(t, err, "panic: EOF")

	v, err := c.Decode(nil, nil)
	require.NoError(t, err, "null never reaches the serde")
	assert.Zero(t, v)
}

func TestOutagesPassThrough(t *testing.T) {
	c := codec.New(serde.Funcs(
		func(dst []byte, _ int) ([]byte, error) { return dst, serde.Outage(io.EOF) },
		func([]byte) (int, error) { return 0, serde.Outage(io.EOF) },
	))
	_, err := c.Encode(nil, 1)
	require.ErrorIs(t, err, serde.ErrOutage)
	_, err = c.Decode(nil, []byte{})
	require.ErrorIs(t, err, serde.ErrOutage)
}

func TestNoAllocation(t *testing.T) {
	c := codec.New(serde.Nullable(serde.Int64()))
	buf, v := make([]byte, 0, 8), serde.Some[int64](1<<40)
	var back serde.Optional[int64]
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if !c.IsNull(v) {
			data, _ := c.Append(nil, buf, v)
			back, _ = c.Decode(nil, data)
		}
	}))
	assert.Equal(t, v, back)
}
