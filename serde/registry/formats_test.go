package registry_test

import (
	"encoding/base64"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/serde/registry/internal/shoppb"
)

func TestAvroReferences(t *testing.T) {
	const (
		team = `{"type":"record","name":"Team","namespace":"shop","fields":[{"name":"lead","type":"shop.User"}]}`
		firm = `{"type":"record","name":"Firm","namespace":"shop","fields":[{"name":"team","type":"shop.Team"},{"name":"staff","type":{"type":"array","items":"User"}}]}`
	)
	type Firm struct {
		Team struct {
			Lead user `avro:"lead"`
		} `avro:"team"`
		Staff []user `avro:"staff"`
	}
	r, c := start(t)
	_, err := registry.Avro[Firm](c, firm)
	require.ErrorContains(t, err, "shop.Team")

	userRef := registry.Reference{Name: "shop.User", Subject: "users", Schema: userSchema}
	s := must(registry.Avro[Firm](c, firm, registry.References(
		registry.Reference{Name: "shop.Team", Schema: team, References: []registry.Reference{userRef}}, userRef)))
	v := Firm{Staff: []user{{"ada"}}}
	record := write(t, s, v)
	stored, _ := r.GetSchema("t-value", 1)
	assert.Equal(t, []sr.SchemaReference{
		{Name: "shop.Team", Subject: "shop.Team", Version: 1}, {Name: "shop.User", Subject: "users", Version: 1},
	}, stored.References)

	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if !strings.HasPrefix(req.URL.Path, "/subjects/users") {
			return false
		}
		http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		return true
	})
	requireOutage(t, readError(s, record), `version 1 of subject "users"`)
	r.ClearInterceptors()
	assert.Equal(t, v, read(t, s, record))
}

func TestAvroSpecialCases(t *testing.T) {
	r, c := start(t)
	raw := must(registry.Avro[[]byte](c, `"bytes"`))
	record := write(t, raw, []byte("bare"))
	assert.Equal(t, "bare", record[5:])
	assert.Equal(t, []byte("bare"), read(t, raw, record))

	derived := must(registry.Avro[user](c, ""))
	assert.Equal(t, user{"ada"}, read(t, derived, write(t, derived, user{"ada"})))

	generic := must(registry.Avro[map[string]any](c, userSchema))
	assert.Equal(t, map[string]any{"name": "ada"}, read(t, generic, write(t, users(c), user{"ada"})))
	err := writeError(generic, map[string]any{"name": true})
	require.ErrorContains(t, err, "does not fit")
	require.NotErrorIs(t, err, serde.ErrOutage)

	_, err = must(registry.Avro[order](c, testdata("order.avsc"))).Append(&serde.Context{Topic: "t", IsKey: true}, nil, order{})
	require.ErrorContains(t, err, "must not have a map")
	assert.False(t, r.SubjectExists("t-key"))
}

// A struct that cannot hold its own schema would make every record a bad one.
func TestAvroRefusesAStructThatDoesNotFit(t *testing.T) {
	_, c := start(t)
	_, err := registry.Avro[struct{ Nom string }](c, userSchema)
	require.ErrorContains(t, err, "missing field name")
}

func TestProtobufRegistersItsFileAndImports(t *testing.T) {
	r, c := start(t)
	write(t, must(registry.Protobuf[*shoppb.Order](c)), &shoppb.Order{})
	order, _ := r.GetSchema("t-value", 1)
	money, _ := r.GetSchema("money.proto", 1)
	assert.Equal(t, sr.TypeProtobuf, order.Type)
	assert.Equal(t, []sr.SchemaReference{{Name: "money.proto", Subject: "money.proto", Version: 1}}, order.References)

	// Java's and Python's generated code hold the descriptor so: names absolute, and no JSON name implied.
	var sent descriptorpb.FileDescriptorProto
	require.NoError(t, proto.Unmarshal(must(base64.StdEncoding.DecodeString(order.Schema.Schema)), &sent))
	assert.Equal(t, ".shop.Order.Line", sent.GetMessageType()[0].GetField()[2].GetTypeName())
	assert.NotContains(t, prototext.Format(&sent), "json_name")
	assert.Equal(t, sr.TypeProtobuf, money.Type)
}

func TestProtobufFollowsAPublicImport(t *testing.T) {
	r, c := start(t)
	header(t, r, "leaf", sr.TypeProtobuf, `syntax = "proto3"; package shop; message Other {} message Money { string currency = 1; }`)
	wrap := func(subject, inner string) string {
		return register(t, r, subject, sr.Schema{
			Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import public "` + inner + `.proto";`,
			References: []sr.SchemaReference{{Name: inner + ".proto", Subject: inner, Version: 1}},
		})
	}
	once, twice := wrap("middle", "leaf"), wrap("t-value", "middle")
	const body = "\x02\x02\x0a\x03EUR"
	s := must(registry.Protobuf[*shoppb.Money](c))
	assert.Equal(t, "EUR", read(t, s, once+body).GetCurrency())
	assert.Equal(t, "EUR", read(t, s, twice+body).GetCurrency())
	requireBadRecord(t, s, once+"\x00", "indexes are not those of shop.Money")

	latest := must(registry.Protobuf[*shoppb.Money](connect(t, r.URL(), useLatest)))
	assert.Equal(t, twice+body, write(t, latest, &shoppb.Money{Currency: "EUR"}))
}

func TestProtobufIndexesFollowTheWritersSchema(t *testing.T) {
	r, c := start(t)
	const body = "\x0a\x03ada"
	orders, lines := must(registry.Protobuf[*shoppb.Order](c)), must(registry.Protobuf[*shoppb.Order_Line](c))
	moved := header(t, r, "t-value", sr.TypeProtobuf, `syntax = "proto3"; package shop; enum E { Z = 0; } message Other {}
		message Order { string customer = 1; map<string, int32> tags = 2; message Line { string item = 1; } string added = 15; }`)

	got := read(t, orders, moved+"\x02\x02"+body+"\x7a\x01x")
	assert.Equal(t, "ada", got.GetCustomer())
	assert.Equal(t, "\x7a\x01x", string(got.ProtoReflect().GetUnknown()))
	assert.Equal(t, "ada", read(t, lines, moved+"\x04\x02\x00"+body).GetItem())
	assert.Equal(t, "ada", read(t, lines, moved+"\x04\x02\x02"+body).GetItem(), "counting the map's entry type")
	requireBadRecord(t, orders, moved+"\x00"+body, "indexes are not those of shop.Order")
	requireBadRecord(t, orders, moved+"\x02\x02\x0a\x7f", "cannot parse")
	requireBadRecord(t, must(registry.Protobuf[*shoppb.Refund](c)), moved+"\x00", "no message shop.Refund")

	latest := must(registry.Protobuf[*shoppb.Order](connect(t, r.URL(), useLatest)))
	assert.Equal(t, moved+"\x02\x02"+body, write(t, latest, &shoppb.Order{Customer: "ada"}))

	first := write(t, orders, &shoppb.Order{})[:5]
	assert.Equal(t, "ada", read(t, orders, first+"\x02\x00"+body).GetCustomer(), "[0] spelled out")

	sibling := header(t, r, "sibling", sr.TypeProtobuf, `syntax = "proto3"; package shop;
		message Order { map<string, int32> tags = 2; message Line {} message Sibling {} }`)
	requireBadRecord(t, lines, sibling+"\x04\x00\x02", "indexes")
}

func TestProtobufMistakes(t *testing.T) {
	_, c := start(t)
	_, err := registry.Protobuf[proto.Message](c)
	require.ErrorContains(t, err, "not a generated")
	_, err = registry.Protobuf[*dynamicpb.Message](c)
	require.ErrorContains(t, err, "not a generated")
	_, err = registry.Protobuf[*shoppb.Order](c, registry.Validate())
	require.ErrorContains(t, err, "is for JSONSchema")
	require.ErrorContains(t, writeError(must(registry.Protobuf[*shoppb.Order](c)), nil), "message is nil")
}

const userJSON = `{"title":"User","type":"object","properties":{"name":{"$ref":"types/name.json"}}}`

var nameJSON = registry.References(registry.Reference{Name: "types/name.json", Schema: `{"type":"string","minLength":2}`})

func TestJSONSchema(t *testing.T) {
	r, c := start(t)
	lax := must(registry.JSONSchema[user](c, userJSON, nameJSON, registry.Subject(registry.RecordName)))
	strict := must(registry.JSONSchema[user](c, userJSON, nameJSON, registry.Validate()))

	good, short := write(t, strict, user{"ada"}), write(t, lax, user{"a"})
	assert.JSONEq(t, `{"name":"ada"}`, good[5:])
	assert.True(t, r.SubjectExists("User"))
	assert.Equal(t, user{"ada"}, read(t, strict, good))
	assert.Equal(t, user{"a"}, read(t, lax, short))
	requireBadRecord(t, strict, short, "at '/name': minLength")
	requireBadRecord(t, lax, good[:10], "not the JSON")

	err := writeError(strict, user{"a"})
	require.ErrorContains(t, err, "minLength")
	require.NotErrorIs(t, err, serde.ErrOutage)

	older := header(t, r, "older", sr.TypeJSON, `{"type":"object"}`)
	assert.Equal(t, user{"a"}, read(t, strict, older+`{"name":"a"}`), "the writer's schema is the judge")
	requireBadRecord(t, strict, older+`{"x":1e999999}`, "too long or large")
	requireBadRecord(t, strict, older+`{"x":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+`}`, "nesting")
}

func TestJSONSchemaPatterns(t *testing.T) {
	_, c := start(t)
	for pattern, texts := range map[string][2]string{
		`^(?!admin$)\\w+$`:    {"ada", "admin"},
		`^[a-z\\u0020]+$`:     {"ada l", "ada_l"},
		`^(\\p{L})\\1$`:       {"éé", "éa"},
		`^(?=.*\\d)\\S{2,3}$`: {"a1", "a١"},
	} {
		s := must(registry.JSONSchema[string](c, `{"type":"string","pattern":"`+pattern+`"}`, registry.Validate()))
		assert.Equal(t, texts[0], read(t, s, write(t, s, texts[0])))
		require.ErrorContains(t, writeError(s, texts[1]), "does not match pattern")
	}

	slow := must(registry.JSONSchema[string](c, `{"not":{"pattern":"^(?=a)(a|aa)+\\1$"}}`, registry.Validate()))
	require.ErrorContains(t, writeError(slow, strings.Repeat("a", 100)+"!"), "takes over 1s")

	const javasOwn = `{"pattern":"^\\p{javaLowerCase}++$"}`
	write(t, must(registry.JSONSchema[string](c, javasOwn)), "unchecked")
	_, err := registry.JSONSchema[string](c, javasOwn, registry.Validate())
	require.ErrorContains(t, err, "javaLowerCase")
}

func TestJSONSchemaLoadsOnlyItsReferences(t *testing.T) {
	r, c := start(t)
	for _, ref := range []string{r.URL() + "/schemas", "file://" + filepath.ToSlash(must(filepath.Abs("testdata/values.json"))), "name.json"} {
		_, err := registry.JSONSchema[user](c, `{"$ref":"`+ref+`"}`)
		require.ErrorContains(t, err, "not among the schema's references")
	}
	assert.Zero(t, r.Requests())

	must(registry.JSONSchema[user](c, `{"$id":"https://example.com/a/user.json","$ref":"types/name.json"}`, nameJSON))
}
