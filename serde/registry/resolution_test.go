package registry_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/serde/registry"
)

func TestAvroSchemasThatOnlyJavaWouldParse(t *testing.T) {
	r, c := start(t)
	for i, text := range []string{
		strings.Replace(userSchema, `"string"`, `"string","default":null`, 1),
		strings.Replace(userSchema, `"string"`, `"string","default":7`, 1),
		strings.Replace(userSchema, `"shop"`, `"my-shop.eu-west"`, 1),
	} {
		record := header(t, r, fmt.Sprint("other", i), sr.TypeAvro, text) + ada
		assert.Equal(t, user{"ada"}, read(t, users(c), record))
		assert.Equal(t, record, write(t, must(registry.Avro[user](c, text)), user{"ada"}))
	}

	own := must(registry.Avro[map[string]any](c, `{"type":"record","name":"User","fields":[
		{"name":"name","type":"string","default":null},{"name":"age","type":"long","default":7}]}`))
	assert.Equal(t, map[string]any{"name": "ada", "age": int64(7)}, read(t, own, write(t, users(c), user{"ada"})), "a good default stays")
}

func TestAWiderAvroWriterFailsOnlyTheRecordsThatUseItsExtras(t *testing.T) {
	enum := func(symbols string) string { return `{"type":"enum","name":"E","symbols":[` + symbols + `]}` }
	record := func(name string, fields ...string) string {
		for i, field := range fields {
			name, typ, _ := strings.Cut(field, " ")
			fields[i] = fmt.Sprintf(`{"name":%q,"type":%s}`, name, typ)
		}
		return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
	}
	wide, slim := enum(`"X","A","B"`), enum(`"B","A"`)
	for name, tc := range map[string]struct{ writer, reader, good, want, bad, why string }{
		"enum":         {wide, slim, `"A"`, `"A"`, `"X"`, `symbol "X"`},
		"union":        {`["boolean","null","int"]`, `["null","double"]`, `{"int":3}`, `3`, `{"boolean":true}`, `branch "boolean"`},
		"now nullable": {record("R", `a ["null","string"]`), record("R", `a "string"`), `{"a":{"string":"x"}}`, `{"a":"x"}`, `{"a":null}`, `branch "null"`},
		"in containers": {
			`{"type":"map","values":{"type":"array","items":` + wide + `}}`, `{"type":"map","values":{"type":"array","items":` + slim + `}}`,
			`{"k":["B","A"],"l":[]}`, `{"k":["B","A"],"l":[]}`, `{"k":["B","X"]}`, `symbol "X"`,
		},
		"also in a field that is dropped": {
			record("n.R", "gone "+wide, `e "E"`, `again "E"`, `f {"type":"fixed","name":"F","size":1}`),
			record("m.R", "again "+slim, `e "E"`, `added "int","default":1`),
			`{"gone":"X","e":"B","again":"A","f":"z"}`, `{"again":"A","e":"B","added":1}`, `{"gone":"A","e":"X","again":"A","f":"z"}`, `symbol "X"`,
		},
		"another event": {
			`[` + record("Paid") + `,` + record("Sent", `to "string"`) + `,` + record("Lost", `at "int"`) + `]`,
			`[` + record("Lost", `why "string"`) + `,` + record("Sent", `to "string"`) + `]`,
			`{"Sent":{"to":"x"}}`, `{"to":"x"}`, `{"Lost":{"at":1}}`, `branch "Lost"`,
		},
		"recursive": {
			record("Node", `next ["long","null","Node"]`, "e "+wide), record("Node", `next ["null","Node"]`, "e "+slim),
			`{"next":{"Node":{"next":null,"e":"B"}},"e":"A"}`, `{"next":{"next":null,"e":"B"},"e":"A"}`,
			`{"next":{"Node":{"next":{"long":1},"e":"B"}},"e":"A"}`, `branch "long"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, c := start(t)
			head, writer := header(t, r, "other", sr.TypeAvro, tc.writer), avro.MustParse(tc.writer)
			encode := func(text string) string {
				var v any
				require.NoError(t, writer.DecodeJSON([]byte(text), &v, avro.TaggedUnions()))
				return head + string(must(writer.Encode(v, avro.TaggedUnions())))
			}
			s, good := must(registry.Avro[any](c, tc.reader)), encode(tc.good)
			assert.JSONEq(t, tc.want, string(must(json.Marshal(read(t, s, good)))))
			requireBadRecord(t, s, encode(tc.bad), tc.why)
			requireBadRecord(t, s, good+"x", "1 bytes follow")
			requireBadRecord(t, s, good[:len(good)-1], "cut short")
		})
	}
}

func FuzzNarrowedAvro(f *testing.F) {
	r, c := start(f)
	text := testdata("order.avsc")
	head := header(f, r, "other", sr.TypeAvro, strings.NewReplacer(`"LOST"`, `"LOST","HELD"`, `"null", "string"`, `"null","string","long"`).Replace(text))
	s := must(registry.Avro[order](c, text))
	f.Add([]byte(write(f, s, fullOrder)[5:]))
	f.Add([]byte(write(f, s, leastOrder)[5:]))
	own := write(f, s, leastOrder)[:5]
	f.Fuzz(func(t *testing.T, payload []byte) {
		// What the reader's own schema reads, the wider one reads alike.
		got, err := s.Decode(values(), append([]byte(head), payload...))
		if want, wantErr := s.Decode(values(), append([]byte(own), payload...)); wantErr == nil {
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(want.Customer, want.State, want.Items, want.Tags, want.Tax), fmt.Sprint(got.Customer, got.State, got.Items, got.Tags, got.Tax))
		}
	})
}
