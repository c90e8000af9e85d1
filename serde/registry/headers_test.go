package registry_test

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/serde/registry/internal/shoppb"
)

func TestIdsInHeaders(t *testing.T) {
	r, c := start(t)
	guidOf := func(subject string) string {
		found, _ := r.GetSchema(subject, 1)
		id := uuid.MustParse(found.GUID)
		return "\x01" + string(id[:])
	}
	value := func(id string) serde.Header { return serde.Header{Key: "__value_schema_id", Value: []byte(id)} }
	number, other := header(t, r, "users", sr.TypeAvro, userSchema), header(t, r, "other", sr.TypeJSON, `{}`)
	s := users(c)
	for name, tc := range map[string]struct {
		data    string
		isKey   bool
		headers []serde.Header
	}{
		"a GUID":             {ada, false, []serde.Header{value(guidOf("users"))}},
		"a number":           {ada, false, []serde.Header{value(number)}},
		"the last counts":    {ada, false, []serde.Header{value(other), value(number), {Key: "trace"}}},
		"null is none":       {number + ada, false, []serde.Header{{Key: "__value_schema_id"}}},
		"a key's own":        {ada, true, []serde.Header{{Key: "__key_schema_id", Value: []byte(number)}, value(other)}},
		"a GUID as a prefix": {guidOf("users") + ada, false, nil},
		"a stale header":     {number + ada, false, []serde.Header{value(guidOf("other"))}},
	} {
		got, err := s.Decode(&serde.Context{Topic: "t", IsKey: tc.isKey, Headers: tc.headers}, []byte(tc.data))
		require.NoError(t, err, name)
		assert.Equal(t, user{"ada"}, got, name)
	}
	for id, why := range map[string]string{"\x00\x00": "too few", "\x01" + string(make([]byte, 16)): "not in the registry"} {
		_, err := s.Decode(&serde.Context{Topic: "t", Headers: []serde.Header{value(id)}}, []byte(ada))
		require.ErrorContains(t, err, why)
		require.NotErrorIs(t, err, serde.ErrOutage)
	}

	header(t, r, "money", sr.TypeProtobuf, `syntax = "proto3"; package shop; message Other {} message Money { string currency = 1; }`)
	withIndexes := &serde.Context{Topic: "t", Headers: []serde.Header{value(guidOf("money") + "\x02\x02")}}
	assert.Equal(t, "EUR", must(must(registry.Protobuf[*shoppb.Money](c)).Decode(withIndexes, []byte("\x0a\x03EUR"))).GetCurrency())

	given := []serde.Header{value(other), {Key: "trace"}}
	writing := &serde.Context{Topic: "t", Headers: given}
	must(s.Append(writing, nil, user{}))
	assert.Equal(t, []serde.Header{{Key: "trace"}}, writing.Headers)
	assert.Equal(t, value(other), given[0])
}
