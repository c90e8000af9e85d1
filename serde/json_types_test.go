package serde_test

import (
	"encoding/json"
	"errors"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/serde"
)

type bid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
}

var aBid = bid{
	Auction: 104217, Bidder: 20931, Price: 7340032, Channel: "channel-4711", DateTime: 1767225600123,
	URL: "https://example.com/abcde/fghij/item.htm?query=1", Extra: "the quick brown fox jumps over a dog",
}

type scalars struct {
	B     bool
	I     int
	I8    int8
	I16   int16
	I32   int32
	U8    uint8
	U16   uint16
	U32   uint32
	U64   uint64
	F32   float32
	F64   float64
	S     string
	Kelvs string // K and s have non-ASCII case variants
	Span  time.Duration
	Lower string `json:"name"`
	Upper string `json:"NAME"`
	Dash  int    `json:"-,"` //nolint:staticcheck // The field is really named "-".
	Never int    `json:"-"`
}

type omitted struct {
	B     bool           `json:",omitempty"`
	I     int16          `json:",omitempty"`
	F     float64        `json:",omitempty"`
	S     string         `json:",omitempty"`
	P     *int           `json:",omitempty"`
	L     []int          `json:",omitempty"`
	M     map[string]int `json:",omitempty"`
	A     [0]int         `json:",omitempty"`
	In    Inner          `json:",omitempty"`
	Ever  time.Time      `json:",omitempty"`
	When  time.Time      `json:",omitzero"`
	Zero  Inner          `json:",omitzero"`
	Slice []string       `json:",omitzero"`
}

type Inner struct {
	A int
	S string
}

type hidden struct{ H string }

type nested struct {
	Inner
	hidden
	One    Inner
	Ptr    **Inner
	Items  []Inner
	Grid   [][]string
	Texts  []*string
	Raw    []byte
	Pair   [2]uint8
	ByName map[string]Inner
	ByID   map[int]string
	Empty  []struct{}
}

type Other struct {
	A int `json:"A"`
	S string
}

type (
	conflicting struct {
		Inner
		Other
	}
	shadowing struct {
		Inner
		S bool
	}
	throughPointer struct {
		*Inner
		N int
	}
	oddTags struct {
		N     int64 `json:"n,string"`
		Größe int
	}
	embeddings struct {
		C conflicting
		S shadowing
		P throughPointer
		O []oddTags
	}
)

// shout has methods on its pointer, which apply only where a value has an address.
type shout string

func (s *shout) MarshalJSON() ([]byte, error) {
	return []byte(" [ " + strconv.Itoa(len(*s)) + ` , "<" ] `), nil
}

func (s *shout) UnmarshalJSON(data []byte) error {
	if string(data) == "true" {
		return errors.New("refused")
	}
	*s = shout(strings.ToUpper(string(data)))
	return nil
}

// level is a byte with text methods, so that a slice of it is not base64.
type level uint8

func (l level) MarshalText() ([]byte, error) { return []byte("L" + strconv.Itoa(int(l))), nil }
func (l level) IsZero() bool                 { return l < 100 }

func (l *level) UnmarshalText(text []byte) error {
	*l = level(len(text))
	return nil
}

type marshalers struct {
	Shout  shout
	Ptr    *shout
	ByName map[string]shout
	Levels []level
	Low    struct {
		L level `json:",omitzero"`
	}
	Times  []*time.Time
	Maybe  serde.Optional[Inner]
	Number json.Number
}

type dynamic struct {
	Any  any
	Raw  json.RawMessage
	Big  *big.Int
	Addr netip.Addr
}

type unnamed struct{ Stamp struct{ time.Time } }

type tree struct {
	Name string
	Next *tree
	Kids []tree
}
