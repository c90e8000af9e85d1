package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/runtime/query"
)

// statusStale refuses a proof for its time or nonce. A new one, by the answer's time, will pass.
const statusStale = http.StatusPreconditionFailed

// answer serves another instance's request at a route, with what run makes of its body.
func (m *Monitor) answer(w http.ResponseWriter, r *http.Request, route string, run func(context.Context, []byte) (status int, reply []byte)) {
	p, signed := m.sign.proofOf(r, route)
	var status int
	var reply []byte
	switch {
	case signed && p.endpoint != m.view.Config.Streams().String(config.ApplicationServer):
		status, reply = http.StatusServiceUnavailable, []byte("the query is for another application.server")
	case signed && !m.replays.admits(p):
		status, reply = statusStale, []byte("the query is out of date, or was already answered")
	default:
		// A body that is cut short is no query.
		body, _ := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		if signed && digest(body) != p.digest {
			status, reply = http.StatusBadRequest, []byte("the body is not the one that was signed, or is over 16 MiB")
		} else {
			status, reply = run(r.Context(), body)
		}
	}
	if w.Header().Set("Content-Type", "text/plain; charset=utf-8"); status == http.StatusOK {
		w.Header().Set("Content-Type", "application/json")
	}
	if signed {
		m.sign.seal(w.Header(), p, status, reply, m.replays.now())
	}
	w.WriteHeader(status)
	_, _ = w.Write(reply) // It fails only if the client has gone.
}

func (m *Monitor) runReport(context.Context, []byte) (status int, reply []byte) {
	reply, _ = json.Marshal(m.report(new(m.moment()), true)) // No field can fail.
	return http.StatusOK, reply
}

// runQuery answers from local partitions only.
func (m *Monitor) runQuery(ctx context.Context, body []byte) (status int, reply []byte) {
	var q query.Request
	if json.Unmarshal(body, &q) != nil {
		return http.StatusBadRequest, []byte("the body is not a query of at most 16 MiB")
	}
	pages, err := m.view.Queries.Answer(ctx, &q)
	if err == nil {
		reply, err = json.Marshal(pages)
	}
	if err != nil {
		return failureStatus(err), []byte(err.Error())
	}
	return http.StatusOK, reply
}

func failureStatus(err error) int {
	if errors.Is(err, query.ErrUnavailable) || errors.Is(err, query.ErrStopped) {
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
