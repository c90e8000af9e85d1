package registry_test

import (
	"encoding/binary"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/serde/registry/internal/shoppb"
)

const treeSchema = `{"type":"record","name":"Tree","fields":[{"name":"kids","type":{"type":"array","items":"Tree"}}]}`

type tree struct {
	Kids []tree `avro:"kids"`
}

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

// requireCheapFailure allows a record 1 MiB, and 100 bytes for each of its own.
func requireCheapFailure[T any](t *testing.T, s serde.Serde[T], record string) {
	t.Helper()
	_ = readError(s, record[:5]) // fetches the schema
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := readError(s, record)
	runtime.ReadMemStats(&after)
	require.Error(t, err)
	require.NotErrorIs(t, err, serde.ErrOutage)
	assert.Less(t, len(err.Error()), 2000)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20+100*len(record)), "%.200v", err)
}

func TestHostileAvro(t *testing.T) {
	r, c := start(t)
	for i, tc := range []struct{ schema, payload string }{
		{`"string"`, long(1 << 40)},
		{`"string"`, long(-5)},
		{`{"type":"array","items":"long"}`, long(1 << 30)},
		{`{"type":"array","items":"long"}`, long(-1<<63) + long(1)},
		{`{"type":"array","items":"null"}`, long(1 << 40)},
		{`{"type":"array","items":"null"}`, strings.Repeat(long(4000), 1000)},
		{`{"type":"map","values":"null"}`, long(1 << 30)},
		{`{"type":"fixed","name":"F","size":100000000}`, "x"},
		{treeSchema, strings.Repeat(long(1), 1e6)},
		{treeSchema, strings.Repeat(long(4000), 5000)}, // each level claims much of what is left
		{treeSchema, strings.Repeat(long(-4000)+long(1), 5000)},
		{`{"type":"record","name":"M","fields":[{"name":"m","type":{"type":"map","values":"M"}}]}`, strings.Repeat(long(4000)+long(0), 5000)},
		{`{"type":"array","items":{"type":"array","items":"null"}}`, long(1000) + strings.Repeat(long(4000)+long(0), 1000) + long(0)},
		{`{"type":"array","items":"long"}`, strings.Repeat(long(1)+long(7), 20000)}, // many blocks, and no end
	} {
		t.Run("", func(t *testing.T) {
			requireCheapFailure(t, must(registry.Avro[any](c, tc.schema)), header(t, r, long(int64(i+40)), sr.TypeAvro, tc.schema)+tc.payload)
		})
	}
	trees := must(registry.Avro[tree](c, treeSchema))
	v := tree{[]tree{{[]tree{}}}}
	record := write(t, trees, v)
	assert.Len(t, read(t, trees, record).Kids, 1)
	requireCheapFailure(t, trees, record[:5]+strings.Repeat(long(4000), 5000))
}

func TestAvroArrayInManyBlocks(t *testing.T) {
	_, c := start(t)
	s := must(registry.Avro[[]int64](c, `{"type":"array","items":"long"}`))
	head := write(t, s, nil)[:5]
	assert.Equal(t, []int64{7, 8, 9}, read(t, s, head+long(1)+long(7)+long(-2)+long(2)+long(8)+long(9)+long(0)))
	// The codec copies the array for each block.
	requireCheapFailure(t, s, head+strings.Repeat(long(1)+long(7), 20000)+long(0))
}

func TestAvroWideTreeIsNotHostile(t *testing.T) {
	type node struct {
		ID   int64  `avro:"id"`
		Kids []node `avro:"kids"`
	}
	_, c := start(t)
	s := must(registry.Avro[node](c, ""))
	assert.Len(t, read(t, s, write(t, s, node{Kids: make([]node, 20000)})).Kids, 20000)

	// A known limit of the codec, where the array is the record's first field.
	trees := must(registry.Avro[tree](c, treeSchema))
	requireBadRecord(t, trees, write(t, trees, tree{make([]tree, 4097)}), "4096-element limit")
}

func TestHostileProtobuf(t *testing.T) {
	_, c := start(t)
	s := must(registry.Protobuf[*shoppb.Order](c))
	head := write(t, s, &shoppb.Order{})
	requireCheapFailure(t, s, head[:5]+long(1<<40))
	requireCheapFailure(t, s, head+"\x32\xff\xff\xff\xff\x07")

	var deep []byte
	for range 11000 {
		deep = protowire.AppendBytes([]byte{7<<3 | 2}, deep)
	}
	requireCheapFailure(t, s, head+string(deep))
}

// fuzz changes payloads, since a changed header only gets as far as the registry.
func fuzz[T any](f *testing.F, s serde.Serde[T], seeds ...T) {
	f.Helper()
	var head string
	for _, v := range seeds {
		record := write(f, s, v)
		head = record[:5]
		f.Add([]byte(record[5:]))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		v, err := s.Decode(values(), append([]byte(head), payload...))
		require.NotErrorIs(t, err, serde.ErrOutage)
		if err != nil {
			return
		}
		if again, err := s.Append(values(), nil, v); err == nil {
			read(t, s, string(again))
		}
	})
}

func FuzzAvro(f *testing.F) {
	_, c := start(f)
	fuzz(f, must(registry.Avro[order](c, testdata("order.avsc"))), fullOrder, leastOrder)
}

func FuzzRecursiveAvro(f *testing.F) {
	_, c := start(f)
	fuzz(f, must(registry.Avro[tree](c, treeSchema)), tree{[]tree{{}, {[]tree{{}}}}})
}

func FuzzProtobuf(f *testing.F) {
	_, c := start(f)
	fuzz(f, must(registry.Protobuf[*shoppb.Order](c)), protoOrder)
}

func FuzzJSONSchema(f *testing.F) {
	_, c := start(f)
	fuzz(f, must(registry.JSONSchema[user](c, userJSON, nameJSON, registry.Validate())), user{"ada"})
}

func FuzzHeader(f *testing.F) {
	r, c := start(f)
	f.Add([]byte(header(f, r, "avro", sr.TypeAvro, testdata("order.avsc")) + ada))
	f.Add([]byte(header(f, r, "proto", sr.TypeProtobuf, `syntax = "proto3"; message M {}`) + "\x00"))
	s := must(registry.Avro[nextOrder](c, testdata("order-next.avsc")))
	f.Fuzz(func(t *testing.T, data []byte) { require.NotErrorIs(t, readError(s, string(data)), serde.ErrOutage) })
}
