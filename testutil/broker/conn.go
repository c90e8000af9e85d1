package broker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxRequestBytes is Kafka's default socket.request.max.bytes.
const maxRequestBytes = 100 << 20

var errNotKafka = errors.New("not a plaintext Kafka request")

// tapConn checks each request before kfake reads it, and pairs produce requests
// with their responses. kfake's own hooks run before a request is handled, so
// they cannot tell what was accepted.
type tapConn struct {
	net.Conn
	broker *Broker
	in     *bufio.Reader
	unread []byte // the rest of the current request

	produce   atomic.Pointer[produceCall] // the one awaiting its response
	closed    chan struct{}
	closeOnce sync.Once
}

func newTapConn(c net.Conn, b *Broker) *tapConn {
	return &tapConn{Conn: c, broker: b, in: bufio.NewReader(c), closed: make(chan struct{})}
}

func (c *tapConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		// On EOF kfake drops pending responses, and an acks=0 client may hang up
		// straight after its last request. So nothing is read until that is counted.
		if call := c.produce.Load(); call != nil {
			select {
			case <-call.answered:
			case <-c.closed:
				return 0, net.ErrClosed
			}
		}
		frame, err := c.nextRequest()
		if err != nil {
			if errors.Is(err, errNotKafka) {
				c.broker.settings.logger.Warn("closing a connection", "client", c.RemoteAddr().String(), "error", err)
			}
			return 0, err
		}
		c.unread = frame
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// nextRequest returns the next request with its size prefix. It refuses what
// would make kfake panic or allocate gigabytes, such as HTTP sent to this port.
func (c *tapConn) nextRequest() ([]byte, error) {
	prefix, err := c.in.Peek(4)
	if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix)
	if size > maxRequestBytes {
		return nil, fmt.Errorf("%w: it claims %d bytes, and the limit is %d", errNotKafka, size, maxRequestBytes)
	}
	frame := make([]byte, 4+size)
	if _, err := io.ReadFull(c.in, frame); err != nil {
		return nil, err
	}

	r := kbin.Reader{Src: frame[4:]}
	key, version, correlation := r.Int16(), r.Int16(), r.Int32()
	r.NullableString() // client ID
	req := kmsg.RequestForKey(key)
	if !r.Ok() || req == nil {
		return nil, fmt.Errorf("%w: bad header, with API key %d", errNotKafka, key)
	}
	req.SetVersion(version)
	if req.IsFlexible() {
		kmsg.SkipTags(&r)
	}

	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		if c.broker.settings.autoCreate && req.ReadFrom(r.Src) == nil {
			c.broker.createOnFirstUse(req)
		}
	case *kmsg.ProduceRequest:
		if err := req.ReadFrom(r.Src); err != nil {
			return nil, fmt.Errorf("%w: %w", errNotKafka, err)
		}
		c.produce.Store(c.broker.watchProduce(req, correlation, frame, r.Src))
	}
	return frame, nil
}

// Write relies on kfake writing each response in one call.
func (c *tapConn) Write(frame []byte) (int, error) {
	call := c.produce.Load()
	if call == nil || call.correlation != int32(binary.BigEndian.Uint32(frame[4:])) {
		return c.Conn.Write(frame)
	}
	reply, err := c.broker.finishProduce(call, frame)
	c.produce.Store(nil)
	close(call.answered)
	if err == nil && reply != nil {
		_, err = c.Conn.Write(reply)
	}
	if err != nil {
		return 0, err
	}
	return len(frame), nil
}

func (c *tapConn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
