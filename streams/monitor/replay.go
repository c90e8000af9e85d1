package monitor

import (
	"strings"
	"sync"
	"time"
)

const (
	proofLife = 30 * time.Second
	maxNonces = 1 << 15 // in each of two generations
)

// replayGuard admits each proof once. It goes by its own clock alone, which peers learn from its
// answers, so that instances' clocks need not agree.
type replayGuard struct {
	started time.Time
	epoch   int64 // the same, in microseconds

	mu sync.Mutex
	// floor is the latest time of which nonces may be missing: from before the start, or forgotten.
	floor             int64
	current, previous map[string]int64 // times by nonce
}

func newReplayGuard() *replayGuard {
	now := time.Now()
	return &replayGuard{started: now, epoch: now.UnixMicro(), floor: now.UnixMicro(), current: map[string]int64{}}
}

// now never goes back, whatever the wall clock does.
func (g *replayGuard) now() int64 {
	return g.epoch + time.Since(g.started).Microseconds()
}

func (g *replayGuard) admits(p proof) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.now()
	if p.time > now || p.time <= max(g.floor, now-proofLife.Microseconds()) || g.current[p.nonce] != 0 || g.previous[p.nonce] != 0 {
		return false
	}
	if len(g.current) == maxNonces {
		for _, time := range g.previous {
			g.floor = max(g.floor, time)
		}
		g.current, g.previous = map[string]int64{}, g.current
	}
	g.current[strings.Clone(p.nonce)] = p.time
	return true
}

// peerClocks tells the time at other instances, as of their last answers. It lags by an answer's
// journey, so it is never ahead for long.
type peerClocks struct {
	mu       sync.Mutex
	readings map[string]clockReading
}

type clockReading struct {
	theirs int64
	ours   time.Time
}

// maxClocks bounds the readings, since endpoints come and go.
const maxClocks = 4096

func (c *peerClocks) now(endpoint string) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, ok := c.readings[endpoint]; ok {
		return r.theirs + time.Since(r.ours).Microseconds()
	}
	return time.Now().UnixMicro()
}

func (c *peerClocks) set(endpoint string, theirs int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.readings == nil || len(c.readings) == maxClocks {
		c.readings = map[string]clockReading{}
	}
	c.readings[endpoint] = clockReading{theirs, time.Now()}
}
