package serde

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/google/uuid"
)

// String writes text as UTF-8. Bytes that are not UTF-8 pass through unchanged.
func String() Serde[string] { return stringSerde{} }

type stringSerde struct{}

func (stringSerde) Append(_ *Context, dst []byte, v string) ([]byte, error) {
	return append(dst, v...), nil
}
func (stringSerde) Decode(_ *Context, data []byte) (string, error) { return string(data), nil }

// Bytes passes bytes through. A decoded value shares memory with the batch it came in: do not
// change it, and copy it to keep it for long. A nil slice is written as empty, not as null.
func Bytes() Serde[[]byte] { return bytesSerde{} }

type bytesSerde struct{}

func (bytesSerde) Append(_ *Context, dst, v []byte) ([]byte, error) { return append(dst, v...), nil }
func (bytesSerde) Decode(_ *Context, data []byte) ([]byte, error) {
	return data[:len(data):len(data)], nil
}

// Int16 is Java's Short: 2 bytes, big-endian.
func Int16() Serde[int16] { return integer[int16]{2} }

// Int32 is Java's Integer: 4 bytes, big-endian.
func Int32() Serde[int32] { return integer[int32]{4} }

// Int64 is Java's Long: 8 bytes, big-endian. Counts use it.
func Int64() Serde[int64] { return integer[int64]{8} }

// Int writes an int as [Int64] does.
func Int() Serde[int] { return integer[int]{8} }

type integer[T int | int16 | int32 | int64] struct{ size int }

func (s integer[T]) Append(_ *Context, dst []byte, v T) ([]byte, error) {
	var wide [8]byte
	binary.BigEndian.PutUint64(wide[:], uint64(v))
	return append(dst, wide[8-s.size:]...), nil
}

func (s integer[T]) Decode(_ *Context, data []byte) (T, error) {
	if len(data) != s.size {
		return 0, sizeError[T](s.size, data)
	}
	var wide [8]byte
	copy(wide[8-s.size:], data)
	return T(binary.BigEndian.Uint64(wide[:])), nil
}

// Float32 is Java's Float: 4 bytes of IEEE 754.
func Float32() Serde[float32] {
	return named[float32]{"Float32", funcs[float32]{func(dst []byte, v float32) ([]byte, error) {
		return binary.BigEndian.AppendUint32(dst, math.Float32bits(v)), nil
	}, func(data []byte) (float32, error) {
		if len(data) != 4 {
			return 0, sizeError[float32](4, data)
		}
		return math.Float32frombits(binary.BigEndian.Uint32(data)), nil
	}}}
}

// Float64 is Java's Double: 8 bytes of IEEE 754, with one pattern for every NaN.
func Float64() Serde[float64] {
	const javaNaN = 0x7ff8000000000000
	return named[float64]{"Float64", funcs[float64]{func(dst []byte, v float64) ([]byte, error) {
		if math.IsNaN(v) {
			return binary.BigEndian.AppendUint64(dst, javaNaN), nil
		}
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(v)), nil
	}, func(data []byte) (float64, error) {
		if len(data) != 8 {
			return 0, sizeError[float64](8, data)
		}
		return math.Float64frombits(binary.BigEndian.Uint64(data)), nil
	}}}
}

// Bool is Java's Boolean: one byte, 0 or 1.
func Bool() Serde[bool] {
	return named[bool]{"Bool", funcs[bool]{func(dst []byte, v bool) ([]byte, error) {
		if v {
			return append(dst, 1), nil
		}
		return append(dst, 0), nil
	}, func(data []byte) (bool, error) {
		if len(data) != 1 {
			return false, sizeError[bool](1, data)
		}
		if data[0] > 1 {
			return false, fmt.Errorf("a bool is the byte 0 or 1, not %d", data[0])
		}
		return data[0] == 1, nil
	}}}
}

// UUID writes a UUID as Java does: its 36 characters of text.
func UUID() Serde[uuid.UUID] {
	return named[uuid.UUID]{"UUID", funcs[uuid.UUID]{func(dst []byte, v uuid.UUID) ([]byte, error) {
		return append(dst, v.String()...), nil
	}, func(data []byte) (uuid.UUID, error) {
		if len(data) != 36 {
			return uuid.Nil, sizeError[uuid.UUID](36, data)
		}
		return uuid.ParseBytes(data)
	}}}
}

func sizeError[T any](want int, data []byte) error {
	var zero T
	return fmt.Errorf("%T takes %d bytes but there are %d: check that the writer uses the same serde", zero, want, len(data))
}
