// Package port finds loopback ports for servers that stop and come back. A port
// from the system's ephemeral range could be given to a client meanwhile, so these
// lie below it.
package port

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

const first, count = 20000, 12000

// next starts at random to keep processes apart, and counts up so that this one
// does not hand out a port twice.
var next = func() *atomic.Uint32 {
	var n atomic.Uint32
	n.Store(rand.Uint32N(count))
	return &n
}()

// Listen listens on a free port of 127.0.0.1.
func Listen() (l net.Listener, err error) {
	for range 200 {
		if l, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", first+next.Add(1)%count)); err == nil {
			return l, nil
		}
	}
	return nil, fmt.Errorf("find a free port: %w", err)
}

// Free returns a host:port on which nothing listens.
func Free() (string, error) {
	l, err := Listen()
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}
