package savepoint

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// workers is how many files are in hand at once.
const workers = 4

// Neither constructor can fail with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(workers), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(workers), zstd.WithDecoderMaxMemory(4<<30))
		return d
	})
)

func appendRecord(dst []byte, r *record.Record) []byte {
	dst = appendBytes(appendBytes(binary.AppendVarint(dst, r.Time), r.Key), r.Value)
	dst = binary.AppendUvarint(dst, uint64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = appendBytes(append(binary.AppendUvarint(dst, uint64(len(h.Key))+1), h.Key...), h.Value)
	}
	return dst
}

func appendBytes(dst, data []byte) []byte {
	if data == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(data))+1), data...)
}

// recordReader undoes appendRecord. After anything malformed, bad is set and nothing is left.
type recordReader struct {
	rest []byte
	bad  bool
}

func (in *recordReader) fail() { in.rest, in.bad = nil, true }

func (in *recordReader) uvarint() uint64 {
	n, size := binary.Uvarint(in.rest)
	if size <= 0 {
		in.fail()
		return 0
	}
	in.rest = in.rest[size:]
	return n
}

func (in *recordReader) bytes() (data []byte) {
	switch n := in.uvarint(); {
	case n == 0:
	case n-1 > uint64(len(in.rest)):
		in.fail()
	default:
		data, in.rest = in.rest[:n-1:n-1], in.rest[n-1:]
	}
	return data
}

func (in *recordReader) next(r *record.Record) bool {
	zigzag := in.uvarint()
	r.Time, r.Key, r.Value, r.Headers = int64(zigzag>>1)^-int64(zigzag&1), in.bytes(), in.bytes(), nil
	for n := in.uvarint(); n > 0 && !in.bad; n-- {
		r.Headers = append(r.Headers, serde.Header{Key: string(in.bytes()), Value: in.bytes()})
	}
	return !in.bad
}

// load returns a file's bytes, once they have proved to be those that were saved.
func (s *Savepoint) load(ctx context.Context, t *Topic, f File) ([]byte, error) {
	data, err := s.place.Get(ctx, f.Name)
	var fault string
	switch size := int64(len(data)); {
	case errors.Is(err, fs.ErrNotExist):
		fault = "is missing"
	case err != nil:
		return nil, fmt.Errorf("reading %s in %s: %w", f.Name, s.place, err)
	case size < f.Bytes:
		fault = fmt.Sprintf("has been cut to %d of its %d bytes", size, f.Bytes)
	case checksum(data) != f.SHA256:
		fault = "has been altered, since its checksum differs"
	default:
		return data, context.Cause(ctx)
	}
	return nil, fmt.Errorf("the file %s in %s, with records of %s, %s: copy the savepoint again, or use another", f.Name, s.place, t.Name, fault)
}

// Verify reads every file, and fails on the first that is not as it was saved. checked hears of each one's records.
func (s *Savepoint) Verify(ctx context.Context, checked func(records int64)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			for _, f := range p.Files {
				group.Go(func() (err error) {
					if err = context.Cause(ctx); err == nil {
						_, err = s.load(ctx, t, f)
						checked(f.Records)
					}
					return err
				})
			}
		}
	}
	return group.Wait()
}

// Read passes a partition's records to yield, in order, numbered from 0. Their bytes are never reused,
// but keeping them keeps their whole file in memory.
func (s *Savepoint) Read(ctx context.Context, t *Topic, partition int32, yield func(*record.Record) error) error {
	var r record.Record
	var offset int64
	for _, f := range t.Partitions[partition].Files {
		data, err := s.load(ctx, t, f)
		if err != nil {
			return err
		}
		data, err = decompressor().DecodeAll(data, nil)
		in, end := recordReader{rest: data}, offset+f.Records
		for ; err == nil && offset < end && in.next(&r); offset++ {
			r.Offset = offset
			if err := yield(&r); err != nil {
				return err
			}
		}
		if offset < end || len(in.rest) > 0 {
			return fmt.Errorf("the file %s in %s does not have the %d records that %s says", f.Name, s.place, f.Records, indexName)
		}
	}
	return nil
}
