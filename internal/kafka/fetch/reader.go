package fetch

import (
	"encoding/binary"
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

const (
	// maxHeaders is twice what fits in a broker's largest default batch. Each takes 40 bytes once decoded.
	maxHeaders = 1 << 20
	// pauseBytes is how much of a large batch is read between pauses.
	pauseBytes = 1 << 20
)

// reader decodes the records of batches that scan has checked, one batch at a time. A batch that is
// larger than its window lies in the spool, and is copied out a window at a time. So a record never
// keeps more than that alive.
type reader struct {
	// The batches not yet opened are in rest, or else in spooled.
	rest    []byte
	spooled section
	from    int64 // records before this offset are skipped, so none comes twice
	spool   *spool
	window  int
	pauses  bool // it may return record.ErrPause
	err     error

	// The open batch. If it is large, body is a window of it, and large has what follows.
	body        []byte
	at          int
	left        int32
	first, last int64
	time        int64
	appendTime  bool // the broker's time stands for every record's
	large       section
	sincePause  int64

	headers []serde.Header // the latest ones, whose keys the next record likely repeats
}

// section is the part of an extent that has yet to be read.
type section struct {
	extent     *extent
	at, unread int64
}

// take splits off the next n bytes.
func (s *section) take(n int64) section {
	s.at, s.unread = s.at+n, s.unread-n
	return section{s.extent, s.at - n, n}
}

// after returns a copy of prefix and the section.
func (s section) after(prefix []byte) ([]byte, error) {
	data := make([]byte, int64(len(prefix))+s.unread)
	return data, s.extent.read(data[copy(data, prefix):], s.at)
}

func (d *reader) next(r *record.Record) (bool, error) {
	for d.err == nil {
		switch {
		case d.large.unread > 0 && d.left > 0 && d.missing() > 0:
			if d.pauses && d.sincePause >= pauseBytes {
				d.sincePause = 0
				return false, record.ErrPause
			}
			d.err = d.slide()
		case d.left > 0:
			if !d.decode(r) {
				d.malformed()
			} else if r.Offset >= d.from {
				if d.from = r.Offset + 1; d.at == len(d.body) {
					d.body, d.at = nil, 0 // It may be one large record.
				}
				return true, nil
			}
		case d.at < len(d.body) || d.large.unread > 0:
			d.err = fmt.Errorf("%w: the batch at offset %d holds more than its count of records", ErrCorrupt, d.first)
		case d.large.extent != nil:
			if d.closeBatch(); d.pauses {
				return false, record.ErrPause
			}
		case len(d.rest) > 0:
			b := batch(d.rest)
			d.rest = d.rest[b.size():]
			d.err = d.open(b[:b.size()])
		case d.spooled.unread > 0:
			d.err = d.openSpooled()
		default:
			d.close()
			return false, nil
		}
	}
	return false, d.err
}

func (d *reader) malformed() {
	if d.err == nil {
		d.err = fmt.Errorf("%w: a malformed record in the batch at offset %d", ErrCorrupt, d.first)
	}
}

// missing returns how many more bytes the window needs, at least, to hold the next record.
func (d *reader) missing() int64 {
	size, i := varint(d.body, d.at)
	if i < 0 {
		return int64(binary.MaxVarintLen64 - (len(d.body) - d.at))
	}
	return max(size, 0) - int64(len(d.body)-i)
}

// slide makes a new window, which starts at the next record.
func (d *reader) slide() (err error) {
	n := min(max(d.missing(), int64(d.window)), d.large.unread)
	d.body, err = d.large.take(n).after(d.body[d.at:])
	d.at, d.sincePause = 0, d.sincePause+n
	return err
}

// open starts on a batch.
func (d *reader) open(b batch) (err error) {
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
	if d.body, d.large.extent, err = d.spool.inflate(b.attributes()&codecBits, d.body, d.window); err != nil {
		return fmt.Errorf("%w: cannot decompress the batch at offset %d: %w", ErrCorrupt, d.first, err)
	}
	if d.large.extent != nil {
		d.large.unread = d.large.extent.size
	}
	return nil
}

func (d *reader) openSpooled() error {
	header, err := d.spooled.take(headerSize).after(nil)
	if err != nil {
		return err
	}
	b := batch(header)
	switch records := d.spooled.take(b.size() - headerSize); {
	case b.count() == 0:
	case !b.has(codecBits) && records.unread > int64(d.window):
		d.large = records
	default:
		if b, err = records.after(header); err != nil {
			return err
		}
	}
	return d.open(b)
}

func (d *reader) closeBatch() {
	if d.large.extent != d.spooled.extent {
		d.large.extent.free()
	}
	d.body, d.at, d.left, d.large, d.sincePause, d.headers = nil, 0, 0, section{}, 0, nil
}

// close drops all that is unread. It may be repeated.
func (d *reader) close() {
	d.closeBatch()
	d.spooled.extent.free()
	d.rest, d.spooled = nil, section{}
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
	if n > maxHeaders {
		d.err = fmt.Errorf("%w: a record in the batch at offset %d has %d headers, over the limit of %d", ErrCorrupt, d.first, n, maxHeaders)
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
