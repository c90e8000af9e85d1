package registry_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
)

const ada = "\x06ada"

func answer(r *registrytest.Registry, status int, body string) {
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Location", r.URL()+"/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		return true
	})
}

func TestOutageIsRetriedAndNeverBlamesTheRecord(t *testing.T) {
	for _, status := range []int32{401, 403, 408, 429, 500, 502, 503} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r, c := start(t)
			record := header(t, r, "other", sr.TypeAvro, userSchema) + ada
			s := users(c)

			r.Fail(status)
			requireOutage(t, readError(s, record), fmt.Sprint("answered ", status))
			requireOutage(t, writeError(s, user{}), "in 3 tries")
			assert.EqualValues(t, 2*(1+retries), r.Requests())

			r.Recover()
			assert.Equal(t, user{"ada"}, read(t, s, record))
			assert.Equal(t, record, write(t, s, user{"ada"}))

			r.Fail(status)
			assert.Equal(t, user{"ada"}, read(t, s, write(t, s, user{"ada"})), "known schemas need no registry")
		})
	}
}

func TestShortOutageGoesUnnoticed(t *testing.T) {
	r, c := start(t)
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if r.Requests() > retries {
			return false
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	assert.Equal(t, "\x00\x00\x00\x00\x01"+ada, write(t, users(c), user{"ada"}))
}

func TestWrongServerIsAnOutage(t *testing.T) {
	for _, tc := range []struct {
		status    int
		body, why string
	}{
		{404, "<html>no such page</html>", "check schema.registry.url"},
		{404, `{"error_code":404,"message":"HTTP 404 Not Found"}`, "check schema.registry.url"},
		{307, "", "answered 307"},
		{200, "<html>log in</html>", "unable to decode"},
		{200, "{}", "not a registry's"},
		{200, strings.Repeat(" ", 17<<20), "too large"},
		{500, `{"error_code":40403}`, "answered 500"},
	} {
		r := registrytest.Start(t)
		answer(r, tc.status, tc.body)
		s := users(connect(t, r.URL(), nil, registry.Retries(0, 0)))
		requireOutage(t, readError(s, "\x00\x00\x00\x00\x01"+ada), tc.why)
		requireOutage(t, writeError(s, user{}), tc.why)
	}
}

func TestRejectedSchemaIsNotTheRecordsFault(t *testing.T) {
	r, c := start(t)
	answer(r, http.StatusConflict, `{"error_code":409,"message":"incompatible with an earlier schema"}`)
	requireOutage(t, writeError(users(c), user{}), `incompatible with an earlier schema": make the schema compatible`)
	assert.EqualValues(t, 1, r.Requests())
}

func TestUnreachableRegistry(t *testing.T) {
	r, c := start(t)
	r.Close()
	requireOutage(t, writeError(users(c), user{}), "in 3 tries")

	silent := registrytest.Start(t)
	silent.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		<-req.Context().Done()
		return true
	})
	c = connect(t, silent.URL(), nil, registry.Timeout(20*time.Millisecond))
	requireOutage(t, readError(users(c), "\x00\x00\x00\x00\x01"), "in 3 tries")
}

func TestContextEndsTheRetries(t *testing.T) {
	r := registrytest.Start(t)
	ctx, cancel := context.WithCancel(t.Context())
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		cancel()
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	_, err := users(connect(t, r.URL(), nil, registry.Retries(1e6, time.Hour))).Append(&serde.Context{Context: ctx, Topic: "t"}, nil, user{})
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, serde.ErrOutage)
}

func TestOneCallersCancellationSparesTheOthers(t *testing.T) {
	r, c := start(t)
	record := header(t, r, "other", sr.TypeAvro, userSchema) + ada
	s := users(c)
	asked := make(chan struct{})
	var later atomic.Bool
	r.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		if later.Swap(true) {
			return false
		}
		close(asked)
		<-req.Context().Done()
		return true
	})
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		_, err := s.Decode(&serde.Context{Context: ctx}, []byte(record))
		assert.ErrorIs(t, err, context.Canceled)
	})
	<-asked
	for range 16 {
		wg.Go(func() { assert.NoError(t, readError(s, record)) })
	}
	time.Sleep(20 * time.Millisecond) // the result is the same if they are not waiting yet
	cancel()
	wg.Wait()
	assert.EqualValues(t, 2, r.Requests(), "the others share one request")
}

func TestFailsOverToAnotherAddress(t *testing.T) {
	down, up := registrytest.Start(t), registrytest.Start(t)
	down.Fail(http.StatusServiceUnavailable)
	s := users(connect(t, down.URL()+","+up.URL(), nil, registry.Retries(0, 0)))
	assert.Equal(t, user{"ada"}, read(t, s, write(t, s, user{"ada"})))
	assert.EqualValues(t, 1, down.Requests())
}

func TestBadRecords(t *testing.T) {
	r, c := start(t)
	s := users(c)
	requireBadRecord(t, s, "", "0 bytes are too few")
	requireBadRecord(t, s, `{"name":"ada"}`, "magic byte is 0x7b")
	requireBadRecord(t, s, "\x00\xff\xff\xff\xff", "not in the registry")
	assert.Zero(t, r.Requests())

	const first = "\x00\x00\x00\x00\x01"
	requireBadRecord(t, s, first+ada, "schema 1 is not in the registry")
	require.Equal(t, first, header(t, r, "other", sr.TypeAvro, userSchema))
	assert.Equal(t, user{"ada"}, read(t, s, first+ada), "an unknown id is not remembered")

	requireBadRecord(t, s, first+"\x06ad", "cannot read a record of schema 1")
	requireBadRecord(t, s, first+ada+"x", "1 bytes follow")
	requireBadRecord(t, s, header(t, r, "json", sr.TypeJSON, `{}`)+"{}", "it is JSON, but the serde reads AVRO")

	number := header(t, r, "number", sr.TypeAvro, `"long"`) + "\x02"
	requireBadRecord(t, s, number, "does not resolve")
	r.Fail(http.StatusServiceUnavailable)
	requireBadRecord(t, s, number, "does not resolve")
}

func TestAuthentication(t *testing.T) {
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("key:s3:cr/et"))
	for name, tc := range map[string]struct {
		want, userInfo string
		settings       config.Map
	}{
		"user info": {basic, "", config.Map{config.BasicAuthCredentialsSource: "USER_INFO", config.BasicAuthUserInfo: "key:s3:cr/et"}},
		"in URL":    {basic, "key:s3%3Acr%2Fet@", nil},
		"bearer":    {"Bearer s3:cr/et", "", config.Map{config.BearerAuthToken: "s3:cr/et"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := registrytest.Start(t, srfake.WithAuth(tc.want))
			requireOutage(t, writeError(users(connect(t, r.URL(), nil)), user{}), "answered 40")

			c := connect(t, strings.Replace(r.URL(), "//", "//"+tc.userInfo, 1), tc.settings)
			write(t, users(c), user{})

			answer(r, http.StatusUnauthorized, "refused "+tc.want+" for s3:cr/et")
			err := writeError(users(c), user{})
			requireOutage(t, err, "check basic.auth.user.info")
			assert.NotContains(t, err.Error(), "s3")
			assert.NotContains(t, err.Error(), strings.Fields(tc.want)[1])
		})
	}
}

func TestSubjects(t *testing.T) {
	r := registrytest.Start(t)
	for subject, tc := range map[string]struct {
		context  serde.Context
		settings config.Map
		opts     []registry.Option
	}{
		"a-value": {context: serde.Context{Topic: "a"}},
		"a-key":   {serde.Context{Topic: "a", IsKey: true}, config.Map{config.ValueSubjectNameStrategy: config.RecordNameStrategy}, nil},
		"shop.User": {serde.Context{Topic: "a", IsKey: true}, config.Map{
			config.KeySubjectNameStrategy: "io.confluent.kafka.serializers.subject.RecordNameStrategy",
		}, nil},
		"a-shop.User":  {serde.Context{Topic: "a"}, config.Map{config.ValueSubjectNameStrategy: config.TopicRecordNameStrategy}, nil},
		"odd/../a ?#%": {opts: []registry.Option{registry.Subject(func(string, string, bool) string { return "odd/../a ?#%" })}},
	} {
		s := must(registry.Avro[user](connect(t, r.URL(), tc.settings), userSchema, tc.opts...))
		require.False(t, r.SubjectExists(subject))
		must(s.Append(&tc.context, nil, user{}))
		assert.True(t, r.SubjectExists(subject), subject)
	}

	c := connect(t, r.URL(), nil)
	_, err := users(c).Append(nil, nil, user{})
	require.ErrorContains(t, err, "no subject")
	require.ErrorContains(t, writeError(must(registry.Avro[string](c, `"string"`, registry.Subject(registry.TopicRecordName))), ""), "no subject")
}

func TestWithoutAutoRegistration(t *testing.T) {
	r := registrytest.Start(t)
	s := users(connect(t, r.URL(), config.Map{config.AutoRegisterSchemas: false}))
	requireOutage(t, writeError(s, user{}), "register it, or set auto.register.schemas")
	assert.False(t, r.SubjectExists("t-value"))

	own := header(t, r, "t-value", sr.TypeAvro, userSchema)
	latest := header(t, r, "t-value", sr.TypeAvro, strings.Replace(userSchema, `"string"`, `["null","string"]`, 1))
	assert.Equal(t, own+ada, write(t, s, user{"ada"}))

	s = users(connect(t, r.URL(), config.Map{config.AutoRegisterSchemas: false, config.UseLatestVersion: true}))
	assert.Equal(t, latest+"\x02"+ada, write(t, s, user{"ada"}))
}

func TestCacheIsBounded(t *testing.T) {
	r, c := start(t)
	answer(r, http.StatusOK, `{"schema":"\"string\""}`)
	s := must(registry.Avro[string](c, `"string"`))
	const ids = 1010
	for range 2 {
		for id := range ids {
			read(t, s, string([]byte{0, 0, 0, byte(id >> 8), byte(id)})+ada)
		}
	}
	assert.GreaterOrEqual(t, r.Requests(), int64(ids+10))
	assert.Less(t, r.Requests(), int64(ids+ids/2))
}

func TestNewExplainsMistakes(t *testing.T) {
	_, err := registry.New(must(config.NewProducer(config.Map{config.BootstrapServers: "127.0.0.1:9092"})))
	require.ErrorContains(t, err, "schema.registry.url is not set")
}
