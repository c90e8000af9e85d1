package schema_test

import (
	"encoding/json"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/serde"
)

func of[T any]() string { return schema.Of(serde.JSON[T]()) }

type (
	total struct{ Total int64 }
	cents struct{ Cents int64 }
	wider struct {
		Note  string
		Total int64
	}
	tagged struct {
		Cents int64 `json:"Total"`
	}
	omitted struct {
		Total int64 `json:",omitempty"`
	}
	quoted struct {
		Total int64 `json:",string"`
	}
	spaced struct {
		A int `json:"unit  price"`
	}
	box[T any]  struct{ Of T }
	tree[T any] struct {
		Value    T
		Children []tree[T]
		Index    map[string]*tree[T]
	}
	nest   map[string]nest
	loop   *loop
	sealed struct{ Total int64 }
)

func (sealed) MarshalJSON() ([]byte, error) { return []byte("1"), nil }

func TestChanges(t *testing.T) {
	const same = ""
	for name, c := range map[string]struct{ before, after, value, key string }{
		"another Go name":   {of[total](), of[tagged](), same, same},
		"a field added":     {of[total](), of[wider](), same, "the field Note is new"},
		"a field removed":   {of[wider](), of[total](), "the field Note is gone", "the field Note is gone"},
		"a field renamed":   {of[total](), of[cents](), "the field Total is gone, and Cents is new", "the field Total is gone, and Cents is new"},
		"another case":      {of[total](), of[struct{ TOTAL int64 }](), same, "the field Total is gone, and TOTAL is new"},
		"another order":     {of[struct{ A, B int }](), of[struct{ B, A int }](), same, "the field B has moved"},
		"omitempty":         {of[total](), of[omitted](), same, "the field Total is left out in other cases"},
		"embedded":          {of[total](), of[struct{ total }](), same, same},
		"nested":            {of[total](), of[struct{ Total total }](), "the field Total was int64, and is now an object", "="},
		"quoted":            {of[total](), of[quoted](), "the field Total was int64, and is now quoted int64", "="},
		"an odd name":       {of[spaced](), of[struct{ A, B int }](), "the field unit  price is gone", "the field unit  price is gone; the field A is new; the field B is new"},
		"a wider integer":   {of[box[uint16]](), of[box[int]](), same, same},
		"a narrower one":    {of[box[int64]](), of[box[int32]](), "the field Of was int64, and is now int32", "="},
		"a sign lost":       {of[box[int8]](), of[box[uint64]](), "the field Of was int8, and is now uint64", "="},
		"a wider float":     {of[box[float32]](), of[box[float64]](), same, "the field Of was float32, and is now float64"},
		"a time":            {of[box[int64]](), of[box[time.Time]](), "the field Of was int64, and is now time", "="},
		"text":              {of[box[string]](), of[box[netip.Addr]](), same, same},
		"bytes":             {of[box[string]](), of[box[[]byte]](), "the field Of was string, and is now base64", "="},
		"null allowed":      {of[box[total]](), of[box[serde.Optional[total]]](), same, same},
		"null another way":  {of[box[*total]](), of[box[serde.Optional[total]]](), same, same},
		"null forbidden":    {of[box[*int]](), of[box[int]](), "the field Of could be null, and now cannot", "="},
		"in an Optional":    {of[box[serde.Optional[total]]](), of[box[serde.Optional[cents]]](), "the field Of.Total is gone, and Cents is new", "="},
		"in a list":         {of[box[[]total]](), of[box[[]cents]](), "the field Of[].Total is gone, and Cents is new", "="},
		"in a map":          {of[box[map[int]total]](), of[box[map[int]wider]](), same, "the field Of[].Note is new"},
		"a map's keys":      {of[map[string]int](), of[map[int]int](), "it was a map by string, and is now a map by int64", "="},
		"a shorter array":   {of[[3]int](), of[[2]int](), "it was a list of 3, and is now a list of 2", "="},
		"recursive":         {of[tree[total]](), of[tree[wider]](), same, "the field Value.Note is new"},
		"recursive renamed": {of[tree[total]](), of[tree[cents]](), "the field Value.Total is gone, and Cents is new", "="},
		"only recursive":    {of[struct{ A nest }](), of[struct{ A loop }](), same, same},
		"a marshaller":      {of[box[sealed]](), of[box[cents]](), same, same},
		"any":               {of[box[any]](), of[box[int]](), "the field Of was any, and is now int64", "="},
		"Kafka's null":      {of[serde.Optional[total]](), of[total](), same, same},
		"Nullable":          {schema.Of(serde.Nullable(serde.JSON[total]())), of[cents](), "the field Total is gone, and Cents is new", "="},
		"Jackson":           {of[total](), schema.Of(serde.Jackson[total]()), same, "the serde was JSON, and is now Jackson"},
		"another serde":     {schema.Of(serde.Int()), of[int](), "the serde was Int64, and is now JSON", "="},
		"a user's serde":    {of[total](), schema.Of(serde.Funcs[cents](nil, nil)), same, same},
		"Avro":              {"Avro/01", "Avro/02", same, "its Avro schema has changed"},
	} {
		if c.key == "=" {
			c.key = c.value
		}
		assert.Equal(t, c.value, strings.Join(schema.Compare(c.before, c.after, schema.Value).Clauses(), "; "), name)
		assert.Equal(t, c.key, strings.Join(schema.Compare(c.before, c.after, schema.Key).Clauses(), "; "), name+", in a key")
		for _, description := range []string{c.before, c.after} {
			require.NoError(t, schema.Check(description), name)
			assert.Empty(t, schema.Compare(description, description, schema.Key).Clauses(), name)
		}
	}
}

// Descriptions are kept, so their wording is frozen.
func TestWording(t *testing.T) {
	assert.Equal(t, "JSON #1{Value {Total omitempty int64}, Children []#1, Index map[string]*#1}", of[tree[omitted]]())
	assert.Equal(t, `JSON {"unit\x20\x20price" int64}`, of[spaced]())
	for _, bad := range []string{"JSON {", "JSON {a}", "JSON #1", "JSON [x]int8", "JSON list", "JSON {a int8 b int8}", "JSON int8}"} {
		assert.Error(t, schema.Check(bad), bad)
	}
}

func TestTheFieldsAreThoseThatJSONWrites(t *testing.T) {
	type (
		left  struct{ Tie, Deep, Won, Left int }
		right struct {
			Tie   int
			Other int `json:"Won"`
		}
		all struct {
			left
			*right
			Deep    int
			Skipped int `json:"-"`
			Dash    int `json:"-,"` //nolint:staticcheck // This spelling is the case.
			hidden  int
		}
	)
	data, err := json.Marshal(all{right: &right{}, hidden: 1})
	require.NoError(t, err)
	var written map[string]int
	require.NoError(t, json.Unmarshal(data, &written))
	var described []string
	for _, m := range regexp.MustCompile(`([\w-]+)"? int64`).FindAllStringSubmatch(of[all](), -1) {
		described = append(described, m[1])
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(written)), described)
}
