package fetch

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

// maxBatchBytes bounds what one batch may decompress to.
const maxBatchBytes = 128 << 20

// reader decodes the records of batches that scan has checked. It decompresses one batch at a time.
type reader struct {
	rest   []byte // batches not yet opened
	from   int64  // records before this offset are skipped, so none comes twice
	codecs kgo.Decompressor
	err    error

	// The open batch.
	body        []byte
	at          int
	left        int32
	first, last int64
	time        int64
	appendTime  bool // the broker's time stands for every record's

	headers []serde.Header // the latest ones, whose keys the next record likely repeats
}

func (d *reader) next(r *record.Record) (bool, error) {
	for d.err == nil {
		switch {
		case d.left > 0:
			if !d.decode(r) {
				d.err = fmt.Errorf("%w: a malformed record in the batch at offset %d", ErrCorrupt, d.first)
			} else if r.Offset >= d.from {
				d.from = r.Offset + 1
				return true, nil
			}
		case d.at < len(d.body):
			d.err = fmt.Errorf("%w: the batch at offset %d holds more than its count of records", ErrCorrupt, d.first)
		case len(d.rest) > 0:
			d.err = d.open()
		default:
			d.body = nil
			return false, nil
		}
	}
	return false, d.err
}

func (d *reader) open() error {
	b := batch(d.rest)
	b, d.rest = b[:b.size()], d.rest[b.size():]
	if b.count() == 0 {
		return nil
	}
	d.body, d.at, d.left = b[headerSize:], 0, b.count()
	d.first, d.last = b.firstOffset(), b.lastOffset()
	d.time, d.appendTime = b.int64At(atBaseTime), b.has(appendTimeBit)
	if d.appendTime {
		d.time = b.int64At(atMaxTime)
	}
	if !b.has(codecBits) {
		return nil
	}
	var err error
	d.body, err = d.codecs.Decompress(d.body, kgo.CompressionCodecType(b.attributes()&codecBits))
	switch {
	case errors.Is(err, kgo.ErrMaxDecompress):
		return fmt.Errorf("%w: the batch at offset %d decompresses to more than the limit of %d MiB; have its producer write smaller batches",
			ErrCorrupt, d.first, maxBatchBytes>>20)
	case err != nil:
		return fmt.Errorf("%w: decompress the batch at offset %d: %w", ErrCorrupt, d.first, err)
	}
	return nil
}

// decode reads one record: length, attributes, time delta, offset delta, key, value, headers.
func (d *reader) decode(r *record.Record) bool {
	size, i := varint(d.body, d.at)
	if i < 0 || size < 1 || size > int64(len(d.body)-i) {
		return false
	}
	b := d.body[:i+int(size)]
	timeDelta, i := varint(b, i+1)
	offsetDelta, i := varint(b, i)
	r.Key, i = field(b, i)
	r.Value, i = field(b, i)
	headers, i := varint(b, i)
	r.Headers = nil
	if headers != 0 {
		r.Headers, i = d.decodeHeaders(b, i, headers)
	}
	r.Offset, r.Time = d.first+offsetDelta, d.time
	if !d.appendTime {
		r.Time += timeDelta
	}
	d.at = i
	d.left--
	return i == len(b) && offsetDelta >= 0 && offsetDelta <= d.last-d.first
}

func (d *reader) decodeHeaders(b []byte, i int, n int64) ([]serde.Header, int) {
	if i < 0 || n < 0 || n > int64(len(b)-i)/2 {
		return nil, -1
	}
	headers := make([]serde.Header, n)
	for h := range headers {
		var key []byte
		key, i = field(b, i)
		headers[h].Value, i = field(b, i)
		switch {
		case key == nil || i < 0:
			return nil, -1
		case h < len(d.headers) && d.headers[h].Key == string(key):
			headers[h].Key = d.headers[h].Key
		default:
			headers[h].Key = string(key)
		}
	}
	d.headers = headers
	return headers, i
}

// varint reads the zigzag integer at b[i:] and returns the index after it. That index is negative
// on failure, and a negative i fails again, so a run of reads needs one check at its end.
func varint(b []byte, i int) (int64, int) {
	var u uint64
	for shift := uint(0); uint(i) < uint(len(b)) && shift < 7*binary.MaxVarintLen64; shift += 7 {
		c := b[i]
		i++
		u |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1), i
		}
	}
	return 0, -1
}

// field reads a length and that many bytes, failing as varint does. A negative length is null.
func field(b []byte, i int) ([]byte, int) {
	n, i := varint(b, i)
	if i < 0 || n < 0 {
		return nil, i
	}
	if n > int64(len(b)-i) {
		return nil, -1
	}
	end := i + int(n)
	return b[i:end:end], end
}
