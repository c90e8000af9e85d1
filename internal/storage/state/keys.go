package state

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/freshet-go/freshet/internal/base/record"
)

// Every Pebble key starts with a big-endian partition number. Number 0 is the catalog, whose keys
// go on with one of these kinds.
const (
	prefixBytes = 4

	kindHeader = 'h' // then a partition number
	kindMeta   = 'm' // then a name
	kindTally  = 't' // then a partition number
)

func dataKey(dst []byte, number uint32, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, number), key...)
}

// dataLimit is dataKey for an exclusive bound that may be open.
func dataLimit(dst []byte, number uint32, to []byte) []byte {
	if to == nil {
		number++
	}
	return dataKey(dst, number, to)
}

func catalogKey(kind byte, number uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{0, 0, 0, 0, kind}, number)
}

func metaKey(name string) []byte { return append([]byte{0, 0, 0, 0, kindMeta}, name...) }

// header describes a partition on disk. Every commit rewrites it.
type header struct {
	id         ID
	number     uint32
	commits    uint64
	checkpoint Checkpoint
}

var errBadCatalog = errors.New("a catalog entry is malformed")

// longHeader is set in the partition of a header that has an epoch and a time, which format 1 lacks.
const longHeader = 1 << 31

func (h header) encode() []byte {
	b := binary.BigEndian.AppendUint64(nil, h.commits)
	b = binary.BigEndian.AppendUint64(b, uint64(h.checkpoint.Offset))
	b = append(b, h.checkpoint.TopicID[:]...)
	b = binary.BigEndian.AppendUint32(b, uint32(h.id.Partition)|longHeader)
	b = binary.BigEndian.AppendUint32(b, uint32(h.checkpoint.Epoch.Wire()))
	b = binary.BigEndian.AppendUint64(b, uint64(h.checkpoint.Current))
	return append(b, h.id.Store...)
}

func decodeHeader(number uint32, b []byte) (header, error) {
	if len(b) < 36 {
		return header{}, errBadCatalog
	}
	partition, name := binary.BigEndian.Uint32(b[32:]), b[36:]
	c := Checkpoint{Offset: int64(binary.BigEndian.Uint64(b[8:])), TopicID: [16]byte(b[16:32])}
	if partition&longHeader != 0 {
		if len(name) < 12 {
			return header{}, errBadCatalog
		}
		c.Epoch, c.Current, name = record.EpochOf(int32(binary.BigEndian.Uint32(name))), int64(binary.BigEndian.Uint64(name[4:])), name[12:]
	}
	return header{number: number, commits: binary.BigEndian.Uint64(b), checkpoint: c, id: ID{Partition: int32(partition &^ longHeader), Store: string(name)}}, nil
}

// Pebble takes a damaged end of its manifest or log for a torn write, and carries on without it.
// That can lose a commit while keeping later ones and their checkpoints. So every commit also adds
// one to a tally, by a merge: a tally below the header's count proves such a gap.
var (
	tallyOne    = binary.BigEndian.AppendUint64(nil, 1)
	tallyMerger = &pebble.Merger{
		Name: "freshet.tally",
		Merge: func(_, value []byte) (pebble.ValueMerger, error) {
			t := new(tally)
			return t, t.MergeNewer(value)
		},
	}
)

type tally uint64

func (t *tally) MergeNewer(value []byte) error {
	if len(value) != 8 {
		return errBadCatalog
	}
	*t += tally(binary.BigEndian.Uint64(value))
	return nil
}

func (t *tally) MergeOlder(value []byte) error { return t.MergeNewer(value) }

func (t *tally) Finish(bool) ([]byte, io.Closer, error) {
	return binary.BigEndian.AppendUint64(nil, uint64(*t)), nil, nil
}
