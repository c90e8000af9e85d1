package assign

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
)

// The broker keeps every member's claim and grant in one record. Their compact forms grow only with
// the member's own tasks. The first release cannot read them, so the group must have agreed on them.

const (
	// shortShapeBytes is the most text of a shape that a compact claim has.
	shortShapeBytes = 400
	// A group reports about idlePositions for tasks whose state is merely left on a disk, and each
	// member at least minIdlePositions.
	idlePositions, minIdlePositions = 8192, 16

	// Shorter text is not worth compressing.
	minDeflateBytes = 384
	maxInflateBytes = 32 << 20
	// zlibStart is the first byte of what is compressed, and of no JSON.
	zlibStart = 0x78
)

// ShapeDigest returns what is equal for claims with equal shapes, whether they are compact or not.
func (c Claim) ShapeDigest() string {
	if c.Digest != "" {
		return c.Digest
	}
	sum := sha256.Sum256([]byte(strings.Join(c.Shape, "\n")))
	return hex.EncodeToString(sum[:12])
}

// MarshalCompact encodes the claim for a group that last had that many members, or 0 if that is unknown.
func (c Claim) MarshalCompact(members int) []byte {
	if c.Digest = c.ShapeDigest(); len(strings.Join(c.Shape, "")) > shortShapeBytes {
		c.Shape = nil
	}
	idle := maps.Clone(c.Positions)
	c.Positions = map[TaskID]int64{}
	for _, id := range slices.Concat(c.Active, c.CaughtUp) {
		delete(idle, id) // Their lag counts as 0.
	}
	for _, id := range c.Standby {
		if position, ok := idle[id]; ok {
			c.Positions[id] = position
			delete(idle, id)
		}
	}
	// Those that would take longest to restore come first.
	ids := slices.SortedFunc(maps.Keys(idle), func(a, b TaskID) int { return cmp.Or(cmp.Compare(idle[b], idle[a]), a.Compare(b)) })
	if members > 0 {
		ids = ids[:min(len(ids), max(minIdlePositions, idlePositions/members))]
	}
	for _, id := range ids {
		c.Positions[id] = idle[id]
	}
	return deflate(c.Marshal())
}

// MarshalCompact encodes the grant for a member whose topology names those topics, which are sorted.
func (g Grant) MarshalCompact(topics []string) []byte {
	if len(g.Partitions) > 0 {
		g.Partitions = maps.Clone(g.Partitions)
		for _, topic := range topics {
			g.Counts = append(g.Counts, g.Partitions[topic])
			delete(g.Partitions, topic)
		}
	}
	return deflate(g.Marshal())
}

// AllPartitions returns each topic's count, given the topics that MarshalCompact was.
func (g Grant) AllPartitions(topics []string) map[string]int32 {
	all := map[string]int32{}
	maps.Copy(all, g.Partitions)
	for i, n := range g.Counts[:min(len(g.Counts), len(topics))] {
		if n > 0 {
			all[topics[i]] = n
		}
	}
	return all
}

// A writer takes a megabyte, and a leader needs one for each member.
var deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

func deflate(text []byte) []byte {
	if len(text) < minDeflateBytes {
		return text
	}
	var out bytes.Buffer
	w := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(w)
	w.Reset(&out)
	_, _ = w.Write(text) // A buffer never fails.
	_ = w.Close()
	return out.Bytes()
}

func inflate(data []byte) ([]byte, error) {
	if len(data) == 0 || data[0] != zlibStart {
		return data, nil
	}
	r, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, maxInflateBytes))
}
