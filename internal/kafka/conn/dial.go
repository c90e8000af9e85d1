package conn

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A tlsDialer turns refusals into errors that franz-go does not retry.
type tlsDialer struct {
	connect func(ctx context.Context, network, addr string) (net.Conn, error)
	config  func() *tls.Config // a new one for each call
	timeout time.Duration
}

func (d *tlsDialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	raw, err := d.connect(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	c := d.config()
	if c.ServerName == "" {
		c.ServerName, _, _ = net.SplitHostPort(addr)
	}
	conn := &tlsConn{Conn: tls.Client(raw, c), addr: addr, identities: c.Certificates}
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		if refusal := tlsRefusal(err, addr, c.Certificates); refusal != nil {
			return nil, refusal
		}
		if d.speaksPlaintext(ctx, network, addr) {
			return nil, noTLS(addr)
		}
		// As a dial error, so that a handshake that timed out is retried like one.
		return nil, &net.OpError{Op: "dial", Net: network, Addr: raw.RemoteAddr(), Err: err}
	}
	return conn, nil
}

// speaksPlaintext tells a listener without TLS from a broker that is going
// down, as both just hang up on a handshake. It sends only an anonymous
// ApiVersions request, and the connection is never used for more.
func (d *tlsDialer) speaksPlaintext(ctx context.Context, network, addr string) bool {
	conn, err := d.connect(ctx, network, addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	_, ok := exchange(conn, kmsg.NewPtrApiVersionsRequest())
	return ok
}

// tlsConn watches the first exchange: under TLS 1.3, the broker's verdict on the
// client's certificate comes after the handshake.
type tlsConn struct {
	*tls.Conn
	addr       string
	identities []tls.Certificate
	accepted   atomic.Bool
}

func (c *tlsConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.accepted.Load() {
		return n, err
	}
	if n > 0 {
		c.accepted.Store(true)
	} else if refusal := tlsRefusal(err, c.addr, c.identities); refusal != nil {
		err = refusal
	}
	return n, err
}

func (c *tlsConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !c.accepted.Load() {
		// The broker may have sent its verdict and hung up already.
		_ = c.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, readErr := c.Conn.Read(make([]byte, 1))
		if refusal := tlsRefusal(readErr, c.addr, c.identities); refusal != nil {
			err = refusal
		}
	}
	return n, err
}
