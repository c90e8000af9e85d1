package serde_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/netip"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
)

func hasBytes[T any](t *testing.T, s serde.Serde[T], v T, want string) {
	t.Helper()
	got, err := s.Append(nil, []byte{0xaa}, v)
	require.NoError(t, err)
	assert.Equal(t, "aa"+want, hex.EncodeToString(got))
	back, err := s.Decode(nil, got[1:])
	require.NoError(t, err)
	assert.Equal(t, v, back)
}

func TestPrimitivesHaveJavasBytes(t *testing.T) {
	hasBytes(t, serde.String(), "", "")
	hasBytes(t, serde.String(), "é😀\x00", "c3a9f09f988000")
	hasBytes(t, serde.String(), "\xff", "ff")
	hasBytes(t, serde.Bytes(), []byte{0, 255}, "00ff")
	hasBytes(t, serde.Int16(), -2, "fffe")
	hasBytes(t, serde.Int16(), math.MaxInt16, "7fff")
	hasBytes(t, serde.Int32(), 258, "00000102")
	hasBytes(t, serde.Int32(), math.MinInt32, "80000000")
	hasBytes(t, serde.Int64(), math.MinInt64+1, "8000000000000001")
	hasBytes(t, serde.Int(), -1, "ffffffffffffffff")
	hasBytes(t, serde.Float32(), 1.5, "3fc00000")
	hasBytes(t, serde.Float64(), math.Copysign(0, -1), "8000000000000000")
	hasBytes(t, serde.Float64(), math.Inf(1), "7ff0000000000000")
	hasBytes(t, serde.Bool(), true, "01")
	hasBytes(t, serde.Bool(), false, "00")
	const id = "123e4567-e89b-12d3-a456-426614174000"
	hasBytes(t, serde.UUID(), uuid.MustParse(id), hex.EncodeToString([]byte(id)))
	hasBytes(t, serde.Nullable(serde.Int16()), serde.Some[int16](0), "0000")
}

func TestNaN(t *testing.T) {
	double, err := serde.Float64().Append(nil, nil, math.Float64frombits(0xfff8000000000123))
	require.NoError(t, err)
	assert.Equal(t, "7ff8000000000000", hex.EncodeToString(double))
	float, err := serde.Float32().Append(nil, nil, math.Float32frombits(0x7fc00123))
	require.NoError(t, err)
	assert.Equal(t, "7fc00123", hex.EncodeToString(float))
}

func decodeError[T any](s serde.Serde[T], data string) error {
	_, err := s.Decode(nil, []byte(data))
	return err
}

func TestBadBytesAreExplained(t *testing.T) {
	for want, err := range map[string]error{
		"int64 takes 8 bytes but there are 4":   decodeError(serde.Int64(), "1234"),
		"int16 takes 2 bytes but there are 3":   decodeError(serde.Nullable(serde.Int16()), "123"),
		"float32 takes 4 bytes but there are 0": decodeError(serde.Float32(), ""),
		"float64 takes 8 bytes but there are 4": decodeError(serde.Float64(), "1234"),
		"0 or 1, not 2":                         decodeError(serde.Bool(), "\x02"),
		"takes 36 bytes but there are 16":       decodeError(serde.UUID(), "0123456789abcdef"),
		"invalid UUID":                          decodeError(serde.UUID(), "123e4567-e89b-12d3-a456-42661417400z"),
		"not the JSON of a serde_test.bid":      decodeError(serde.JSON[bid](), "{} x"),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestAppendingToDecodedBytesLeavesTheBatchAlone(t *testing.T) {
	batch := []byte("abcd")
	v, err := serde.Bytes().Decode(nil, batch[:2])
	require.NoError(t, err)
	assert.Equal(t, "abX", string(append(v, 'X')))
	assert.Equal(t, "abcd", string(batch))
}

func TestOptional(t *testing.T) {
	s := serde.Nullable(serde.String())
	null, err := s.Decode(nil, nil)
	require.NoError(t, err)
	assert.Equal(t, serde.None[string](), null)
	empty, err := s.Decode(nil, []byte{})
	require.NoError(t, err)
	assert.Equal(t, serde.Some(""), empty)
	assert.Equal(t, []string{"else", "", "null", "7"}, []string{null.Or("else"), empty.Or("else"), null.String(), serde.Some(7).String()})

	const text = `["<",null,""]`
	hasBytes(t, serde.JSON[[]serde.Optional[string]](), []serde.Optional[string]{serde.Some("<"), null, empty}, hex.EncodeToString([]byte(text)))
	reused := serde.Some("old")
	require.NoError(t, json.Unmarshal([]byte("null"), &reused))
	assert.Equal(t, null, reused)
}

func TestOutageKeepsItsCause(t *testing.T) {
	err := serde.Outage(io.EOF)
	assert.True(t, errors.Is(err, serde.ErrOutage) && errors.Is(err, io.EOF))
	assert.NoError(t, serde.Outage(nil))
}

// allocations takes the least of several runs, since the race detector makes pools drop entries.
func allocations[T any](t *testing.T, s serde.Serde[T], v T) [2]float64 {
	t.Helper()
	data, err := s.Append(nil, make([]byte, 0, 512), v)
	require.NoError(t, err)
	least := [2]float64{math.MaxFloat64, math.MaxFloat64}
	for range 20 {
		least[0] = min(least[0], testing.AllocsPerRun(1, func() { _, _ = s.Append(nil, data[:0], v) }))
		least[1] = min(least[1], testing.AllocsPerRun(1, func() { _, _ = s.Decode(nil, data) }))
	}
	return least
}

func TestAllocationsToAppendAndDecode(t *testing.T) {
	none, decodeOnly := [2]float64{0, 0}, [2]float64{0, 1}
	assert.Equal(t, none, allocations(t, serde.Int64(), 1<<40))
	assert.Equal(t, none, allocations(t, serde.Float64(), 1.5))
	assert.Equal(t, none, allocations(t, serde.Bool(), true))
	assert.Equal(t, none, allocations(t, serde.Bytes(), []byte("bytes")))
	assert.Equal(t, none, allocations(t, serde.Nullable(serde.Int32()), serde.Some[int32](1000)))
	assert.Equal(t, none, allocations(t, serde.JSON[scalars](), scalars{B: true, I: -5, U64: math.MaxUint64, F64: 1e-9}))
	assert.Equal(t, decodeOnly, allocations(t, serde.String(), "text"))
	assert.Equal(t, decodeOnly, allocations(t, serde.JSON[bid](), aBid))
	assert.Equal(t, decodeOnly, allocations(t, serde.JSON[bid](), bid{URL: "é\n\"\x01😀", Extra: "\\"}))
}

func rewrites[T any](t *testing.T, s serde.Serde[T], data []byte) {
	t.Helper()
	if v, err := s.Decode(nil, data); err == nil {
		again, err := s.Append(nil, nil, v)
		require.NoError(t, err)
		require.Equal(t, string(data), string(again))
	}
}

func FuzzPrimitives(f *testing.F) {
	for _, seed := range []string{"", "\x01", "\xff\xfe", "\x80234", "\xff2345678", "123e4567-e89b-12d3-a456-426614174000"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		rewrites(t, serde.String(), data)
		rewrites(t, serde.Bool(), data)
		rewrites(t, serde.Int16(), data)
		rewrites(t, serde.Int32(), data)
		rewrites(t, serde.Int64(), data)
		rewrites(t, serde.Float32(), data)
		if v, _ := serde.Float64().Decode(nil, data); !math.IsNaN(v) {
			rewrites(t, serde.Float64(), data)
		}
		if id, err := serde.UUID().Decode(nil, data); err == nil {
			require.Regexp(t, "^(?i)"+id.String()+"$", string(data))
		}
	})
}

func TestJSONRefusesAStructOfWhichItWouldKeepNothing(t *testing.T) {
	type mean struct{ sum, n int }
	_, err := serde.JSON[mean]().Append(nil, nil, mean{sum: 6, n: 2})
	require.ErrorContains(t, err, "serde_test.mean has no exported field")
	_, err = serde.Jackson[[]*mean]().Decode(nil, []byte(`[{"sum":6}]`))
	require.ErrorContains(t, err, "has no exported field")

	hasBytes(t, serde.JSON[struct{}](), struct{}{}, hex.EncodeToString([]byte("{}")))
	hasBytes(t, serde.JSON[netip.Addr](), netip.IPv6Loopback(), hex.EncodeToString([]byte(`"::1"`)))
}
