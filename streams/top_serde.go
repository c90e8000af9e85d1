package streams

import (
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
	return rank.AppendList(dst, list), nil
}

func (topSerde) Decode(_ *serde.Context, data []byte) ([]Ranked, error) {
	return rank.DecodeList[Ranked](data)
}
