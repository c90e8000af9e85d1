package task

import (
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"
)

// Commit metadata is Java's: base64 of a version byte, the partition's time, and optionally a
// count followed by (length, name, value) entries. All integers are big-endian.
//
// It grows only by entries with new names, which a task carries from commit to commit even if it
// does not know them. A later version byte makes this release refuse the commit.
const metadataVersion = 2

// MaxMetadata is the brokers' default offset.metadata.max.bytes.
const MaxMetadata = 4096

// EncodeMetadata is the inverse of DecodeMetadata. It leaves out negative values.
func EncodeMetadata(time int64, clocks map[string]int64) string {
	be := binary.BigEndian
	var entries []byte
	count := uint32(0)
	for _, name := range slices.Sorted(maps.Keys(clocks)) {
		if value := clocks[name]; value >= 0 {
			entries = append(be.AppendUint32(entries, uint32(len(name))), name...)
			entries = be.AppendUint64(entries, uint64(value))
			count++
		}
	}
	data := be.AppendUint64([]byte{metadataVersion}, uint64(time))
	if count > 0 {
		data = append(be.AppendUint32(data, count), entries...)
	}
	return base64.StdEncoding.EncodeToString(data)
}

// NewerMetadata reports whether a commit's metadata has a later version than this release reads.
// Only the next few count, so that another tool's text is not taken for one.
func NewerMetadata(text string) bool {
	data, err := base64.StdEncoding.DecodeString(text)
	return err == nil && len(data) >= 9 && data[0] > metadataVersion && data[0] < 16
}

// DecodeMetadata reads a commit's partition time and clocks. Anything foreign or damaged reads as
// time -1 and no clocks, since any tool may have written the commit.
func DecodeMetadata(text string) (time int64, clocks map[string]int64) {
	be := binary.BigEndian
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(data) < 9 || data[0] < 1 || data[0] > metadataVersion {
		return -1, nil
	}
	time, data = max(-1, int64(be.Uint64(data[1:]))), data[9:]
	if len(data) == 0 {
		return time, nil
	}
	if len(data) < 4 {
		return -1, nil
	}
	clocks = map[string]int64{}
	count, data := be.Uint32(data), data[4:]
	for range count {
		if len(data) < 12 || uint64(be.Uint32(data)) > uint64(len(data)-12) {
			return -1, nil
		}
		end := 4 + int(be.Uint32(data))
		clocks[string(data[4:end])] = int64(be.Uint64(data[end:]))
		data = data[end+8:]
	}
	return time, clocks
}
