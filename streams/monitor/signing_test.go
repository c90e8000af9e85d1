package monitor_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

func relay(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

// recorded is a query as it arrived.
type recorded struct{ authorization, body string }

func record(t *testing.T, r *http.Request) recorded {
	dump, err := httputil.DumpRequest(r, true)
	assert.NoError(t, err)
	assert.NotContains(t, string(dump), token)
	body, err := io.ReadAll(r.Body)
	assert.NoError(t, err)
	return recorded{r.Header.Get("Authorization"), string(body)}
}

func (q recorded) sendTo(h http.Handler, method, path string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, strings.NewReader(q.body)), httptest.NewRecorder()
	r.Header.Set("Authorization", q.authorization)
	h.ServeHTTP(w, r)
	return w
}

func (q recorded) post(h http.Handler) *httptest.ResponseRecorder {
	return q.sendTo(h, http.MethodPost, "/peer/v1/query")
}

func TestPeersProveThatTheyKnowTheToken(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	topic := c.CreateTopic(t, "in", 2)
	want := fill(t, c, topic, 20, "")
	topology, rows := table(t, topic)
	one, two := newNode(t, c, topology, nil, monitor.Token(token)).start(), newNode(t, c, topology, nil, monitor.Token(token)).start()
	awaitShares(t, 1, one, two)
	q := rows.Query(one.App, streams.QueryTimeout(patience))
	awaitRows(t, q, want)
	ask := func(q *streams.Query[string, string], answer func(recorded) *httptest.ResponseRecorder) error {
		two.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { relay(w, answer(record(t, r))) }))
		got, err := readAll(t.Context(), q)
		if err == nil {
			assert.Equal(t, want, got)
		}
		return err
	}
	restart := func() *monitor.Monitor {
		m, err := monitor.New(two.App, monitor.Token(token))
		require.NoError(t, err)
		return m
	}

	var answered atomic.Pointer[recorded]
	var earlier atomic.Pointer[httptest.ResponseRecorder]
	require.NoError(t, ask(q, func(r recorded) *httptest.ResponseRecorder {
		assert.Equal(t, http.StatusUnauthorized, r.sendTo(two.monitor, http.MethodGet, "/api/entries?store=rows").Code, "another route")
		assert.Equal(t, http.StatusServiceUnavailable, r.post(one.monitor).Code, "another instance")
		for i := 1; i < 6; i++ {
			fields := strings.Fields(r.authorization)
			fields[i] += "0"
			assert.Equal(t, http.StatusUnauthorized, recorded{strings.Join(fields, " "), r.body}.post(two.monitor).Code, "field %d changed", i)
		}
		answer := r.post(two.monitor)
		if answer.Code == http.StatusOK {
			answered.Store(&r)
			earlier.Store(answer)
		}
		return answer
	}))
	assert.Equal(t, http.StatusPreconditionFailed, answered.Load().post(two.monitor).Code, "a second time")
	assert.Equal(t, http.StatusPreconditionFailed, answered.Load().post(restart()).Code, "after a restart")

	require.ErrorContains(t, ask(q, func(r recorded) *httptest.ResponseRecorder {
		r.body += " "
		return r.post(two.monitor)
	}), "400 Bad Request", "another body")
	require.ErrorContains(t, ask(q, func(recorded) *httptest.ResponseRecorder { return earlier.Load() }), "is not signed", "an old answer")
	require.ErrorContains(t, ask(q, func(r recorded) *httptest.ResponseRecorder {
		answer := r.post(two.monitor)
		answer.Body = bytes.NewBuffer(append(answer.Body.Bytes(), ' '))
		return answer
	}), "is not signed", "a changed answer")

	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		skewed := restart()
		skewed.ShiftClock(skew)
		require.NoError(t, ask(q, func(r recorded) *httptest.ResponseRecorder { return r.post(skewed) }), "a clock off by %v", skew)
	}

	// The first release admits only the token itself.
	var asked atomic.Int64
	hasty := rows.Query(one.App, streams.QueryTimeout(200*time.Millisecond))
	await(t, "an old instance to be named", func() bool {
		err := ask(hasty, func(recorded) *httptest.ResponseRecorder {
			asked.Add(1)
			w := httptest.NewRecorder()
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
			return w
		})
		require.ErrorIs(t, err, streams.ErrUnavailable)
		return asked.Load() > 1 && strings.Contains(err.Error(), "finish the upgrade")
	})
}

func TestNoProofIsAdmittedTwiceHoweverManyCome(t *testing.T) {
	t.Parallel()
	now, admits := monitor.NewReplayGuard()
	await(t, "the clock to move", func() bool { return admits("first", now()) })
	times := make([]int64, 70_000)
	for i := range times {
		times[i] = now()
		require.True(t, admits(strconv.Itoa(i), times[i]))
	}
	for i, time := range times {
		require.False(t, admits(strconv.Itoa(i), time))
	}
	assert.False(t, admits("early", now()+time.Hour.Microseconds()))
}
