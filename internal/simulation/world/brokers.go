package main

import (
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rebootstrap tells clients, for a while, to go back to their bootstrap servers.
func rebootstrap(s *strike) {
	defer distort(s, kmsg.Metadata, s.random.Int32N(4)-1, func(_ *exchange, resp *kmsg.MetadataResponse) bool {
		*resp = kmsg.MetadataResponse{Version: resp.Version, ControllerID: -1, ErrorCode: kerr.RebootstrapRequired.Code}
		return resp.Version >= 13 // Earlier ones have no place for the code.
	})()
	s.sleep(s.between(100*ms, 2*time.Second))
}

// link is a process's open connection, by the broker's end of it.
type link struct {
	net.Conn
	process *process
}

// closeConnections closes all that a process has, idle ones too. At times the next ones are closed
// as soon as they are used, as by a load balancer with nothing behind it.
func closeConnections(s *strike, p *process) {
	for {
		l := take(s.world, &s.links, func(l *link) bool { return l.process == p })
		if l == nil {
			break
		}
		s.struck(p.name)
		_ = l.Close()
	}
	if s.random.IntN(2) == 0 {
		s.obstruct(&obstacle{process: p, node: everyNode, only: []kmsg.Key{kmsg.ApiVersions}, effect: resets}, s.between(50*ms, 2*time.Second))
	}
}
