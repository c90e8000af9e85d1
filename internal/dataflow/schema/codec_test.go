package schema_test

import (
	"math"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/serde"
)

// spelled checks that text encodes to the serde's own bytes for v, and that those are shown in a way that comes back.
func spelled[T any](t *testing.T, s serde.Serde[T], v T, text string) {
	t.Helper()
	want, err := s.Append(new(serde.Context), []byte{}, v)
	require.NoError(t, err)
	c := schema.NewCodec(schema.Of(s), schema.Key)
	got, err := c.Bytes([]byte(text))
	require.NoError(t, err)
	assert.Equal(t, string(want), string(got))
	assert.NotNil(t, c.JSON(want))
}

type branch struct {
	Name   string            `json:"name"`
	Weight float32           `json:"weight,omitempty"`
	ID     int64             `json:"id,string"`
	At     time.Time         `json:"at,omitzero"`
	Marks  map[int8][2]uint8 `json:"marks,omitempty"`
	Next   *branch           `json:"next,omitempty"`
}

func TestACodecWritesTheBytesOfItsSerde(t *testing.T) {
	spelled(t, serde.String(), "a\n<", `"a\n\u003c"`)
	spelled(t, serde.Bytes(), []byte{}, `""`)
	spelled(t, serde.Int16(), -2, "-2")
	spelled(t, serde.Int64(), math.MinInt64, "-9223372036854775808")
	spelled(t, serde.Float32(), 0.1, "1e-1")
	spelled(t, serde.Float64(), math.Copysign(0, -1), "-0")
	spelled(t, serde.Bool(), true, "true")
	spelled(t, serde.UUID(), uuid.Max, `"FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF"`)
	spelled(t, serde.Nullable(serde.Int32()), serde.Some[int32](7), "7")
	spelled(t, serde.Jackson[[]string](), []string{"😀\x1b"}, `[ "😀\u001b" ]`)
	spelled(t, serde.JSON[branch](), branch{Name: "<", ID: 3, Marks: map[int8][2]uint8{10: {1, 2}, 9: {}}, Next: &branch{Weight: 1.5, At: time.Unix(1, 0).UTC()}},
		`{"next":{"id":"0","NAME":"","weight":1.50,"at":"1970-01-01T00:00:01.000Z","next":null},"marks":{"9":[0,0],"10":[1,2]},"weight":0.0,"id":"3","name":"\u003c"}`)
}

func TestACodecKnowsWhatItsSerdeCannotRead(t *testing.T) {
	s := serde.JSON[branch]()
	c := schema.NewCodec(schema.Of(s), schema.Value)
	for _, text := range []string{
		`{}`, `{"name":null}`, `{"Weight":1}`, `{"id":"7"}`, `{"next":{"next":{"marks":{"-1":[1,2]}}}}`,
		`[]`, `{`, `{"name":1}`, `{"weight":1e99}`, `{"id":7}`, `{"at":"today"}`, `{"marks":{"200":[1,2]}}`, `{"marks":{"1":[1,256]}}`, `{"next":{"next":3}}`,
	} {
		_, want := s.Decode(new(serde.Context), []byte(text))
		doubt, got := c.Check([]byte(text))
		assert.Equal(t, want != nil, got != nil, "%s: %v", text, got)
		assert.Empty(t, doubt)
	}
	doubt, err := schema.NewCodec(schema.Of(serde.JSON[[]uuid.UUID]()), schema.Value).Check([]byte(`["x"]`))
	require.NoError(t, err)
	assert.Contains(t, doubt, "only the app's own code")
	assert.Nil(t, schema.NewCodec("Float64", schema.Value).JSON([]byte("\x7f\xf8\x00\x00\x00\x00\x00\x00")), "JSON has no NaN")
	assert.Nil(t, schema.NewCodec("String", schema.Value).JSON([]byte("\xff")))
}
