package broker

import (
	"encoding/binary"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ReadFrame reads one request or reply, with its length.
func ReadFrame(r io.Reader) ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, 4+binary.BigEndian.Uint32(size[:]))
	copy(frame, size[:])
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}

// Request is a client's request. Most are passed on without being decoded.
type Request struct {
	Key     kmsg.Key
	version int16
	frame   []byte
	body    kmsg.Request
}

// ParseRequest reads the header of a frame.
func ParseRequest(frame []byte) *Request {
	header := kbin.Reader{Src: frame[4:]}
	return &Request{Key: kmsg.Key(header.Int16()), version: header.Int16(), frame: frame}
}

func newRequest(body kmsg.Request) *Request {
	return ParseRequest(kmsg.NewRequestFormatter().AppendRequest(nil, body, 0))
}

// Body decodes the request.
func (r *Request) Body() kmsg.Request {
	if r.body == nil {
		rest := kbin.Reader{Src: r.frame[12:]}
		rest.NullableString() // the client's id
		r.body = r.Key.Request()
		if r.body.SetVersion(r.version); r.body.IsFlexible() {
			kmsg.SkipTags(&rest)
		}
		must(r.body.ReadFrom(rest.Src))
	}
	return r.body
}

// answer encodes a reply to the request.
func (r *Request) answer(body kmsg.Response) Reply {
	frame := append(make([]byte, 4), r.frame[8:12]...)
	if body.IsFlexible() {
		frame = append(frame, 0)
	}
	frame = body.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return Reply{frame, r}
}

// Reply is the answer to a request.
type Reply struct {
	Frame []byte
	to    *Request
}

// Body decodes the reply, which must not be to ApiVersions.
func (r Reply) Body() kmsg.Response {
	body, rest := r.to.Body().ResponseKind(), kbin.Reader{Src: r.Frame[8:]}
	if body.IsFlexible() {
		kmsg.SkipTags(&rest)
	}
	must(body.ReadFrom(rest.Src))
	return body
}

// With returns a reply to the same request that has another body.
func (r Reply) With(body kmsg.Response) Reply { return r.to.answer(body) }

// Failed returns a reply to EndTxn that gives an error, whatever the outcome was.
func (r Reply) Failed(err *kerr.Error) Reply {
	body := r.to.Body().ResponseKind().(*kmsg.EndTxnResponse)
	body.ErrorCode = err.Code
	return r.to.answer(body)
}
