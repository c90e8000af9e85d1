// Package rank orders scored items, and gives them bytes that sort in that order.
package rank

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// Entry is an item with its score.
type Entry struct {
	Item  string
	Score float64
}

// entry is Entry, or a public type like it.
type entry interface {
	~struct {
		Item  string
		Score float64
	}
}

const (
	scoreBytes = 8
	signBit    = 1 << 63
)

// Compare puts higher scores first, NaN last, and equal scores in the order of their items' bytes.
func Compare(a, b Entry) int {
	return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Item, b.Item))
}

// Append adds bytes that sort as Compare does. They do not tell 0 from -0, nor one NaN from another.
func Append(dst []byte, e Entry) []byte {
	bits := math.Float64bits(e.Score)
	switch {
	case math.IsNaN(e.Score):
		bits = math.MaxUint64
	case e.Score >= 0:
		bits = ^(bits | signBit)
	}
	return append(binary.BigEndian.AppendUint64(dst, bits), e.Item...)
}

// Decode undoes Append.
func Decode(data []byte) (Entry, error) {
	if len(data) < scoreBytes {
		return Entry{}, errors.New("a ranked item is too short to have a score")
	}
	bits := binary.BigEndian.Uint64(data)
	if bits&signBit == 0 {
		bits = ^bits &^ signBit
	}
	return Entry{string(data[scoreBytes:]), math.Float64frombits(bits)}, nil
}

// AppendList adds each entry after its length.
func AppendList[E entry](dst []byte, list []E) []byte {
	for _, e := range list {
		start := len(dst) + 4
		dst = Append(append(dst, 0, 0, 0, 0), Entry(e))
		binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	}
	return dst
}

// DecodeList undoes AppendList.
func DecodeList[E entry](data []byte) (list []E, _ error) {
	for len(data) > 0 {
		if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
			return nil, errors.New("a list of ranked items is cut short")
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		e, err := Decode(data[4:end])
		if err != nil {
			return nil, err
		}
		list, data = append(list, E(e)), data[end:]
	}
	return list, nil
}

// Insert adds e to a sorted list, in place, and keeps the first n.
func Insert[E entry](list []E, e E, n int) []E {
	i, _ := Search(list, e)
	if i >= n {
		return list
	}
	return slices.Insert(list[:min(len(list), n-1)], i, e)
}

// Raise is Insert for a list that has each item once, with its best score.
func Raise[E entry](list []E, e E, n int) []E {
	at, _ := Search(list, e)
	if at >= n {
		return list
	}
	switch i := slices.IndexFunc(list, func(other E) bool { return Entry(other).Item == Entry(e).Item }); {
	case i >= at:
		list = slices.Delete(list, i, i+1)
	case i >= 0:
		return list
	}
	return Insert(list, e, n)
}

// Search returns where the first entry that equals e is, or would be.
func Search[E entry](list []E, e E) (int, bool) {
	return slices.BinarySearchFunc(list, e, func(a, b E) int { return Compare(Entry(a), Entry(b)) })
}
