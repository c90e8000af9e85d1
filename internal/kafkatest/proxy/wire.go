package proxy

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const maxFrameBytes = 256 << 20

// readFrame returns a request or response with its size prefix.
func readFrame(r io.Reader) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size < 4 || size > maxFrameBytes {
		return nil, fmt.Errorf("a frame of %d bytes", size)
	}
	frame := make([]byte, 4+size)
	copy(frame, prefix[:])
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}

func decodeRequest(frame []byte) (req *Request, correlation int32, err error) {
	r := kbin.Reader{Src: frame[4:]}
	key, version, correlation, clientID := r.Int16(), r.Int16(), r.Int32(), r.NullableString()
	req = &Request{Key: kmsg.Key(key), Body: kmsg.RequestForKey(key)}
	if req.Body == nil || !r.Ok() {
		return nil, 0, fmt.Errorf("a bad header, with API key %d", key)
	}
	if clientID != nil {
		req.ClientID = *clientID
	}
	req.Body.SetVersion(version)
	if req.Body.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	return req, correlation, req.Body.ReadFrom(r.Src)
}

// hasHeaderTags is false for ApiVersions, whose header a client must be able to
// read before it knows the broker's versions.
func hasHeaderTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && kmsg.Key(resp.Key()) != kmsg.ApiVersions
}

func encodeReply(correlation int32, resp kmsg.Response) []byte {
	frame := binary.BigEndian.AppendUint32(make([]byte, 4, 256), uint32(correlation))
	if hasHeaderTags(resp) {
		frame = append(frame, 0)
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// editReply puts the proxy's addresses in place of the brokers', and runs OnReply.
func (p *Proxy) editReply(c call, frame []byte) ([]byte, error) {
	resp := c.body.ResponseKind()
	r := kbin.Reader{Src: frame[8:]}
	if hasHeaderTags(resp) {
		kmsg.SkipTags(&r)
	}
	if resp.ReadFrom(r.Src) != nil {
		return frame, nil // such as the version 0 refusal of a newer ApiVersions
	}
	endpoints := endpointsOf(resp)
	if len(endpoints) == 0 && c.action.OnReply == nil {
		return frame, nil
	}
	for _, e := range endpoints {
		if err := p.advertise(e); err != nil {
			return nil, err
		}
	}
	if c.action.OnReply != nil {
		c.action.OnReply(resp)
	}
	return encodeReply(c.correlation, resp), nil
}

type endpoint struct {
	host *string
	port *int32
}

func endpointsOf(resp kmsg.Response) (all []endpoint) {
	add := func(host *string, port *int32) {
		if *host != "" && *port > 0 {
			all = append(all, endpoint{host, port})
		}
	}
	switch r := resp.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		add(&r.Host, &r.Port)
		for i := range r.Coordinators {
			add(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	}
	return all
}

func (p *Proxy) advertise(e endpoint) error {
	addr, err := p.frontFor(net.JoinHostPort(*e.host, strconv.Itoa(int(*e.port))))
	if err != nil {
		return err
	}
	front := netip.MustParseAddrPort(addr)
	*e.host, *e.port = front.Addr().String(), int32(front.Port())
	return nil
}
