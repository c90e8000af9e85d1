package streams

import (
	"encoding/binary"
	"errors"
	"reflect"
	"strconv"

	"github.com/freshet-go/freshet/internal/base/rank"
	"github.com/freshet-go/freshet/serde"
)

type rankedSerde struct{}

func (rankedSerde) Format() (string, reflect.Type) { return "Ranked", nil }

func (rankedSerde) Append(_ *serde.Context, dst []byte, e Ranked) ([]byte, error) {
	return rank.Append(dst, rank.Entry(e)), nil
}

func (rankedSerde) Decode(_ *serde.Context, data []byte) (Ranked, error) {
	e, err := rank.Decode(data)
	return Ranked(e), err
}

// topSerde writes lists of at most that many, each entry after its length.
type topSerde int

// Format names the length, since a list that was cut at one is not the top of another.
func (n topSerde) Format() (string, reflect.Type) { return "Top" + strconv.Itoa(int(n)), nil }

func (topSerde) Append(_ *serde.Context, dst []byte, list []Ranked) ([]byte, error) {
	for _, e := range list {
		start := len(dst) + 4
		dst = rank.Append(append(dst, 0, 0, 0, 0), rank.Entry(e))
		binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	}
	return dst, nil
}

func (topSerde) Decode(_ *serde.Context, data []byte) (list []Ranked, _ error) {
	for len(data) > 0 {
		if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
			return nil, errors.New("a list of ranked items is cut short")
		}
		end := 4 + int(binary.BigEndian.Uint32(data))
		e, err := rank.Decode(data[4:end])
		if err != nil {
			return nil, err
		}
		list, data = append(list, Ranked(e)), data[end:]
	}
	return list, nil
}
