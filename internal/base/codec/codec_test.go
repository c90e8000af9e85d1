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

// keeper remembers where it was decoded.
type keeper struct{ self *keeper }

func (k *keeper) UnmarshalJSON([]byte) error {
	k.self = k
	return nil
}

func agreesInPlace[T any](t *testing.T, texts ...string) {
	s := serde.JSON[T]()
	c, into := codec.SerdeOf(s).Codec(), new(T)
	for _, text := range texts {
		want, wantErr := s.Decode(nil, []byte(text))
		assert.Equal(t, wantErr, c.Decode(nil, []byte(text), into), text)
		assert.Equal(t, want, *into, text)
		wantText, wantErr := s.Append(nil, nil, want)
		got, err := c.Append(nil, nil, into)
		assert.Equal(t, wantErr, err, text)
		assert.Equal(t, string(wantText), string(got))
	}
}

func TestJSONInPlaceIsTheSerdes(t *testing.T) {
	type row struct {
		N    int
		Tags []string
	}
	texts := []string{`{"N":1,"Tags":["a"]}`, `{"N":2}`, `null`, ` null`, ` {"N":3}`, `{"é":1,"N":4}`, `{"N":5,"Tags":7}`, `{"N":`, ``, `6`, `[7]`}
	agreesInPlace[row](t, texts...)
	agreesInPlace[*row](t, texts...)
	agreesInPlace[int64](t, texts...)
	agreesInPlace[[]int](t, texts...)
	agreesInPlace[map[string]any](t, texts...)

	c, into := codec.SerdeOf(serde.JSON[keeper]()).Codec(), new(keeper)
	require.NoError(t, c.Decode(nil, []byte(`{}`), into))
	assert.NotSame(t, into, into.self, "the variable is used again for the next record")
}
