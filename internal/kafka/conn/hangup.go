package conn

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// hangUps says why brokers close a client's connections. franz-go would guess at TLS or SASL, and
// give up, whenever a new connection closes, which a restarting broker's does too.
type hangUps struct {
	connect dialFunc
	// encrypts and logsIn say what the client does already.
	encrypts, logsIn bool
	// served is set once the client has had an answer that needs a login.
	served atomic.Bool
	count  atomic.Int32
	// mismatch is what a listener has shown the client to lack.
	mismatch atomic.Pointer[securityError]
}

// OnBrokerRead implements [kgo.HookBrokerRead].
func (h *hangUps) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if err == nil && key != kmsg.ApiVersions.Int16() {
		h.served.Store(true)
	}
}

func (h *hangUps) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := h.connect(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &watchedConn{Conn: conn, hangUps: h, network: network, addr: addr}, nil
}

type watchedConn struct {
	net.Conn
	hangUps       *hangUps
	network, addr string
	answered      atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.answered.Store(true)
	}
	if errors.Is(err, io.EOF) {
		err = c.explain()
	}
	return n, err
}

// explain looks for a wrong security.protocol only if the brokers keep hanging up, and have never served the client.
func (c *watchedConn) explain() error {
	h, answered := c.hangUps, c.answered.Load()
	if !h.served.Load() {
		if n := h.count.Add(1); n > 1 && n&(n-1) == 0 { // the 2nd, 4th, 8th and so on
			h.mismatch.Store(c.findMismatch(answered))
		}
		if err := h.mismatch.Load(); err != nil {
			return err
		}
	}
	if !answered {
		return &hungUp{c.addr, io.ErrUnexpectedEOF} // franz-go would take io.EOF for a sign of TLS
	}
	return &hungUp{c.addr, io.EOF}
}

// findMismatch asks the listener whether it wants a login, or TLS. It returns nil if it shows neither.
func (c *watchedConn) findMismatch(answered bool) *securityError {
	switch h := c.hangUps; {
	case answered && !h.logsIn && !askListener(c, answers(kmsg.NewPtrDescribeGroupsRequest())):
		if offered := askListener(c, mechanisms); len(offered) > 0 {
			return &securityError{message: brokerAt(c.addr) + " requires a login, by " + strings.Join(offered, " or ") +
				": set security.protocol to SASL_SSL or SASL_PLAINTEXT, sasl.mechanism, and the credentials"}
		}
	case !answered && !h.encrypts && !askListener(c, answers(kmsg.NewPtrApiVersionsRequest())) && askListener(c, speaksTLS):
		return &securityError{message: brokerAt(c.addr) + " expects TLS: set security.protocol to SSL or SASL_SSL"}
	}
	return nil
}

// askListener puts a question to the listener that closed c, on a connection that serves nothing else.
func askListener[T any](c *watchedConn, question func(net.Conn) T) (answer T) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := c.hangUps.connect(ctx, c.network, c.addr)
	if err != nil {
		return answer
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return question(conn)
}

// answers asks whether a listener replies to a request with no TLS or login before it.
func answers(req kmsg.Request) func(net.Conn) bool {
	return func(conn net.Conn) bool {
		_, ok := exchange(conn, req)
		return ok
	}
}

// speaksTLS reports whether a listener shows a certificate, which nothing here will trust.
func speaksTLS(conn net.Conn) bool {
	err := tls.Client(conn, &tls.Config{ServerName: "invalid", MinVersion: tls.VersionTLS12}).HandshakeContext(context.Background())
	return is[*tls.CertificateVerificationError](err)
}

// mechanisms asks for a login by no mechanism. A listener that takes logins then names those that it does.
func mechanisms(conn net.Conn) []string {
	body, ok := exchange(conn, &kmsg.SASLHandshakeRequest{Version: 1})
	resp := kmsg.SASLHandshakeResponse{Version: 1}
	if !ok || resp.ReadFrom(body) != nil || resp.ErrorCode != kerr.UnsupportedSaslMechanism.Code {
		return nil
	}
	return resp.SupportedMechanisms
}

// exchange sends a request of a version without tags, and returns the start of the reply's body.
func exchange(conn net.Conn, req kmsg.Request) (body []byte, ok bool) {
	const correlation, maxBody = 0x66726573, 4 << 10
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, req, correlation)); err != nil {
		return nil, false
	}
	var header [8]byte // size, correlation id
	if _, err := io.ReadFull(conn, header[:]); err != nil || binary.BigEndian.Uint32(header[4:]) != correlation {
		return nil, false
	}
	body = make([]byte, min(binary.BigEndian.Uint32(header[:])-4, maxBody))
	_, err := io.ReadFull(conn, body)
	return body, err == nil
}

// hungUp is the end of a connection, for no known reason.
type hungUp struct {
	addr  string
	cause error
}

func (e *hungUp) Error() string { return brokerAt(e.addr) + " closed the connection" }
func (e *hungUp) Unwrap() error { return e.cause }
