package serde_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
)

// A differ compares serde.JSON with encoding/json for one type.
type differ struct {
	name   string
	encode func(t *testing.T, r *rand.Rand) []byte
	decode func(t *testing.T, text []byte) (accepted bool)
}

func differFor[T any]() differ {
	s := serde.JSON[T]()
	encode := func(t *testing.T, v T) []byte {
		t.Helper()
		want := bytes.NewBufferString("kept")
		encoder := json.NewEncoder(want)
		encoder.SetEscapeHTML(false)
		wantErr := encoder.Encode(&v)
		got, err := s.Append(nil, []byte("kept"), v)
		require.Equal(t, wantErr == nil, err == nil, "%#v: %v, but %v", v, wantErr, err)
		require.Equal(t, strings.TrimSuffix(want.String(), "\n"), string(got))
		return got[len("kept"):]
	}
	return differ{
		name: reflect.TypeFor[T]().String(),
		encode: func(t *testing.T, r *rand.Rand) []byte {
			t.Helper()
			var v T
			fill(r, reflect.ValueOf(&v).Elem(), 0)
			return encode(t, v)
		},
		decode: func(t *testing.T, text []byte) bool {
			t.Helper()
			var want T
			wantErr := json.Unmarshal(text, &want)
			input := slices.Clone(text)
			got, err := s.Decode(nil, input)
			require.True(t, bytes.Equal(text, input), "the input changed")
			clear(input) // shows aliasing
			if wantErr != nil {
				require.ErrorContains(t, err, wantErr.Error(), "%q", text)
				require.Zero(t, got)
				return false
			}
			if errors.Is(err, serde.ErrNull) {
				require.Equal(t, "null", string(bytes.TrimSpace(text)))
				require.Zero(t, want)
				return false
			}
			require.NoError(t, err, "%q", text)
			require.Equal(t, want, got, "%q", text)
			encode(t, got)
			return true
		},
	}
}

var differs = []differ{
	differFor[bid](), differFor[scalars](), differFor[omitted](), differFor[nested](), differFor[embeddings](),
	differFor[marshalers](), differFor[dynamic](), differFor[unnamed](), differFor[tree](), differFor[*Inner](),
	differFor[string](), differFor[int64](), differFor[uint64](), differFor[[]float32](), differFor[[]float64](),
	differFor[[]byte](), differFor[any](), differFor[serde.Optional[string]](),
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func fill(r *rand.Rand, v reflect.Value, depth int) {
	if v.Kind() != reflect.Struct && (!v.CanSet() || r.IntN(5) == 0) || depth > 5 {
		return
	}
	switch v.Type() {
	case reflect.TypeFor[time.Time]():
		at := time.Unix(r.Int64N(26e10), pick[int64](r, 0, 5e8, 1)).In(time.FixedZone("", pick(r, 0, 3600, -5400)))
		v.Set(reflect.ValueOf(pick(r, at, at, time.Time{}, time.Time{}.Local())))
		return
	case reflect.TypeFor[json.Number](), reflect.TypeFor[json.RawMessage]():
		v.Set(reflect.ValueOf(pick(r, "1", "-2.50", "1e400", "0", "x")).Convert(v.Type()))
		return
	}
	switch k := v.Kind(); {
	case k == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(pick(r, int64(r.Uint64())>>r.IntN(64), -1<<(v.Type().Bits()-1), 1<<(v.Type().Bits()-1)-1))
	case v.CanUint():
		v.SetUint(pick(r, r.Uint64()>>r.IntN(64), math.MaxUint64))
	case v.CanFloat():
		v.SetFloat(pick(r, math.Float64frombits(r.Uint64()>>2), r.NormFloat64()*math.Pow10(r.IntN(60)-30),
			pick(r, 1e-6, 1e-7, 1e21, 1e20, 0.1, 3, math.Copysign(0, -1), 5e-324, math.NaN(), math.Inf(-1))))
	case k == reflect.String:
		for range r.IntN(5) {
			v.SetString(v.String() + pick(r, "a", "plain text", strings.Repeat("long", r.IntN(80)), "<&>/", `"`, `\`, "é", "😀",
				string(rune(r.IntN(0x90))), pick(r, "\u2028", "\u2029", "\ufffd", "\xff", "\xed\xa0\x80", "\xc3")))
		}
	case k == reflect.Interface:
		v.Set(reflect.ValueOf(pick[any](r, 1.5, "<", []any{nil}, map[string]any{"b": 1, "a": true})))
	case k == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth+1)
	case k == reflect.Slice:
		n := r.IntN(pick(r, 3, 3, 12)) / (1 + depth/2)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(r, v.Index(i), depth+1)
		}
	case k == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range r.IntN(3) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(r, key, depth+1)
			fill(r, value, depth+1)
			v.SetMapIndex(key, value)
		}
	case k == reflect.Struct:
		for i := range v.NumField() {
			fill(r, v.Field(i), depth+1)
		}
	}
}

var (
	token     = regexp.MustCompile(`"(\\.|[^"\\])*"|[-+.\w]+|.`)
	oddTokens = strings.Fields(`null true false nul tru Null 0 -0 - 00 01 -01 1. .5 1.0 1e2 1E+2 1e 1e-400 1e400 4e38 +1 0x1 1_0 NaN
		127 128 -128 -129 255 256 32768 65536 2147483648 4294967296 -1 9223372036854775807 9223372036854775808
		-9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616 36893488147419103233
		"" "1" "\u0041" "\u004" "\u00zz" "\x" "\/" "\'" "\ud83d\ude00" "\ud83d" "\ude00" "\ud83d\u0041" "\u0000" "QQ==" "Q\nQ==" "QQ"
		"\u212aelvſ" "Kelvſ" "nAmE" "unknown" "2026-01-02T03:04:05Z" "2026-01-02" [] {} [1,2] [1,] [null] {"a":[{}]} {"a"} {,} , : [ ] { } "`)
)

// disturb changes text in ways that may or may not leave it valid.
func disturb(r *rand.Rand, text, other []byte) []byte {
	if r.IntN(5) == 0 && bytes.HasSuffix(text, []byte("}")) && len(other) > 0 { // every key twice
		return slices.Concat(text[:len(text)-1], []byte(","), other[1:])
	}
	tokens := token.FindAllString(string(text), -1)
	if len(tokens) == 0 {
		return text
	}
	for range 1 + r.IntN(2) {
		at := &tokens[r.IntN(len(tokens))]
		cut := r.IntN(len(*at) + 1)
		*at = pick(r, pick(r, oddTokens...), pick(r, oddTokens...), pick(r, oddTokens...), pick(r, tokens...),
			strings.ToUpper(*at), strings.ToLower(*at), " \t"+*at+"\r\n", (*at)[:cut],
			(*at)[:cut]+string([]byte{byte(r.IntN(256))})+(*at)[cut:])
	}
	return []byte(strings.Join(tokens, ""))
}

func TestJSONAgreesWithEncodingJSON(t *testing.T) {
	const rounds = 600
	for _, d := range differs {
		t.Run(d.name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			for _, odd := range oddTokens {
				d.decode(t, []byte(odd))
			}
			var previous []byte
			outcomes := map[bool]int{}
			for range rounds {
				text := d.encode(t, r)
				d.decode(t, text)
				for range 3 {
					outcomes[d.decode(t, disturb(r, text, previous))]++
				}
				previous = text
			}
			assert.Greater(t, outcomes[true], rounds/20, "too few disturbed texts were valid")
			assert.Greater(t, outcomes[false], rounds/20, "too few disturbed texts were invalid")
		})
	}
}

func TestJSONOddValueInEveryField(t *testing.T) {
	d := differFor[scalars]()
	for f := range reflect.TypeFor[scalars]().Fields() {
		for _, odd := range oddTokens {
			d.decode(t, []byte(`{"`+f.Name+`":`+odd+`}`))
			d.decode(t, []byte(`{"`+f.Name+`":"x",`+odd+`:"y","`+f.Name+`":""}`))
		}
	}
}

// Numbers and strings are handled a word at a time, so each length and each place is a case of its own.
func TestJSONAtEveryLength(t *testing.T) {
	type pair struct {
		N int64
		S string
	}
	d, s := differFor[pair](), serde.JSON[pair]()
	for digits := range 22 {
		for _, n := range []string{"1" + strings.Repeat("0", digits), strings.Repeat("9", digits+1), "9182736455463728190123"[:digits+1]} {
			text := `{"N":` + n + `,"S":""}`
			if d.decode(t, []byte(text)) {
				v, _ := s.Decode(nil, []byte(text))
				again, err := s.Append(nil, nil, v)
				require.NoError(t, err)
				require.Equal(t, text, string(again))
			}
		}
	}
	for length := 1; length < 36; length++ {
		for at := range length {
			for _, c := range []byte("\x00\x1f !\"#\\\x7f\x80") {
				v := pair{S: strings.Repeat("a", at) + string([]byte{c}) + strings.Repeat("b", length-at-1)}
				d.decode(t, []byte(`{"N":1,"S":"`+v.S+`"}`))
				want, _ := json.Marshal(v)
				got, err := s.Append(nil, nil, v)
				require.NoError(t, err)
				require.Equal(t, string(want), string(got))
			}
		}
	}
}

func FuzzJSON(f *testing.F) {
	for i := range differs {
		for _, seed := range []string{
			`{"auction":1,"url":"a\u00e9\n","x":[{"y":-1.5e3}]}`, `{"i8":-128,"F32":1e-7,"name":"a","U64":18446744073709551615}`,
			`{"Items":[{"A":1,"S":"s"}],"Ptr":{"A":1},"Raw":"QQ==","Grid":[["a"],[]],"ByID":{"1":""}}`, `[1.5,null]`,
			`{"Next":{"Kids":[{"Name":"n"}]},"When":"2026-01-02T03:04:05Z","Shout":1,"Maybe":null}`,
		} {
			f.Add(uint8(i), []byte(seed))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, text []byte) { differs[int(which)%len(differs)].decode(t, text) })
}

func TestJSONDeepNesting(t *testing.T) {
	nest := func(open, end string, n int) []byte {
		return []byte(strings.Repeat(open, n) + "null" + strings.Repeat(end, n))
	}
	for _, shape := range [][2]string{{`{"Next":`, `}`}, {`{"Kids":[`, `]}`}, {`{"unknown":`, `}`}} {
		assert.True(t, differFor[tree]().decode(t, nest(shape[0], shape[1], 300)))
		_, err := serde.JSON[tree]().Decode(nil, nest(shape[0], shape[1], 1e6))
		require.ErrorContains(t, err, "exceeded max depth")
	}
	_, err := serde.JSON[dynamic]().Decode(nil, append([]byte(`{"Any":`), nest("[", "]", 5e6)...))
	require.ErrorContains(t, err, "exceeded max depth")
}

func TestJSONRefusesCyclesAndUnsupportedTypes(t *testing.T) {
	ring := &tree{}
	ring.Next = ring
	_, err := serde.JSON[*tree]().Append(nil, nil, ring)
	require.ErrorContains(t, err, "cycle")

	kids := make([]tree, 1)
	kids[0].Kids = kids
	_, err = serde.JSON[[]tree]().Append(nil, nil, kids)
	require.ErrorContains(t, err, "cycle")

	_, err = serde.JSON[struct{ C chan int }]().Append(nil, nil, struct{ C chan int }{})
	require.ErrorContains(t, err, "unsupported type: chan int")
}

func TestJSONShortStringDoesNotHoldALongOne(t *testing.T) {
	got, err := serde.JSON[[]string]().Decode(nil, []byte(`["ab","cd","`+strings.Repeat("x", 1000)+`","ef"]`))
	require.NoError(t, err)
	adjoin := func(a, b string) bool {
		return uintptr(unsafe.Pointer(unsafe.StringData(a)))+uintptr(len(a)) == uintptr(unsafe.Pointer(unsafe.StringData(b)))
	}
	assert.True(t, adjoin(got[0], got[1]))
	assert.False(t, adjoin(got[1], got[2]))
	assert.False(t, adjoin(got[2], got[3]))
}

func BenchmarkJSON(b *testing.B) {
	s := serde.JSON[bid]()
	text, err := s.Append(nil, nil, aBid)
	require.NoError(b, err)
	buf := make([]byte, 0, 512)
	run := func(name string, f func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("decode", func() error { _, err := s.Decode(nil, text); return err })
	run("encode", func() error { _, err := s.Append(nil, buf, aBid); return err })
	run("standard-decode", func() error { return json.Unmarshal(text, new(bid)) })
	run("standard-encode", func() error { _, err := json.Marshal(&aBid); return err })
}
