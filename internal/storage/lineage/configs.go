package lineage

import (
	"strconv"
	"strings"
)

// defaultTombstoneLife is the brokers' default delete.retention.ms.
const defaultTombstoneLife = 24 * 60 * 60 * 1000

// Configs are a topic's settings. They are nil if the user may not read them.
type Configs map[string]string

// CompactOnly reports whether the broker deletes only records that later ones replace.
func (c Configs) CompactOnly() bool { return strings.TrimSpace(c["cleanup.policy"]) == "compact" }

// TombstoneLife is how long a compacted topic keeps a tombstone, in milliseconds.
func (c Configs) TombstoneLife() int64 {
	if ms, err := strconv.ParseInt(c["delete.retention.ms"], 10, 64); err == nil {
		return ms
	}
	return defaultTombstoneLife
}
