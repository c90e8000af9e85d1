package fetch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/edsrzf/mmap-go"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// The codecs, as a batch's attributes number them.
const (
	codecGzip = 1 + iota
	codecSnappy
	codecLz4
	codecZstd
)

const (
	// maxBatchBytes bounds what one batch may inflate to.
	maxBatchBytes = 128 << 20
	// scratchBytes is the most that is inflated in one piece. A larger batch is streamed.
	scratchBytes = 1 << 20
	// maxSnappyRatio is more than the format can reach: its densest element has 64 bytes in 3.
	maxSnappyRatio = 22
)

var (
	errTooLarge = fmt.Errorf("it inflates to more than the limit of %d MiB; have its producer write smaller batches", maxBatchBytes>>20)
	errNoRoom   = errors.New("the batch is larger than the scratch space")
)

// inflater has the codecs' reusable state.
type inflater struct {
	scratch, block []byte
	source         bytes.Reader
	gzip           gzip.Reader
	lz4            *lz4.Reader
	zstd           *zstd.Decoder
}

// inflate returns a batch's records: as bytes if they take at most inMemory, and else in the spool.
func (s *spool) inflate(codec uint16, src []byte, inMemory int) ([]byte, *extent, error) {
	declared := declaredSize(codec, src)
	if declared > maxBatchBytes {
		return nil, nil, errTooLarge
	}
	var data []byte
	var e *extent
	err := errNoRoom
	if declared <= scratchBytes && !needsLargeBlocks(codec, src) {
		s.withInflater(s.smallInflations, func(f *inflater) {
			if data, err = f.whole(codec, src); err == nil && len(data) > inMemory {
				data, e = nil, s.extentOf(data)
			}
			data = bytes.Clone(data)
		})
	}
	if !errors.Is(err, errNoRoom) {
		return data, e, err
	}
	e = &extent{spool: s}
	s.withInflater(s.largeInflations, func(f *inflater) { err = f.stream(codec, src, &limitedWriter{e, maxBatchBytes, errTooLarge}) })
	if e.finish(); err != nil {
		e.free()
		return nil, nil, err
	}
	return nil, e, nil
}

func (s *spool) withInflater(tokens chan struct{}, use func(*inflater)) {
	tokens <- struct{}{}
	defer func() { <-tokens }()
	f, _ := s.inflaters.Get().(*inflater)
	if f == nil {
		f = &inflater{scratch: make([]byte, scratchBytes)}
	}
	use(f)
	f.source.Reset(nil)
	s.inflaters.Put(f)
}

// needsLargeBlocks reports whether src is an LZ4 frame that may well fill blocks of a megabyte or more.
func needsLargeBlocks(codec uint16, src []byte) bool {
	const atBlockSize, megabyte = 5, 6
	return codec == codecLz4 && len(src) > pageBytes && src[atBlockSize]>>4&7 >= megabyte
}

// declaredSize is what the codec's own framing says that src inflates to at least, or 0.
func declaredSize(codec uint16, src []byte) (size uint64) {
	switch codec {
	case codecGzip:
		if bytes.HasPrefix(src, []byte{0x1f, 0x8b}) && len(src) >= 4 {
			return uint64(binary.LittleEndian.Uint32(src[len(src)-4:]))
		}
	case codecSnappy:
		_ = snappyBlocks(src, func(_ []byte, n int) error { size += uint64(n); return nil }) // Inflating reports it.
	case codecZstd:
		var h zstd.Header
		if h.Decode(src) == nil && h.HasFCS {
			return h.FrameContentSize
		}
	}
	return size
}

// whole inflates src into the scratch space, or fails with errNoRoom.
func (f *inflater) whole(codec uint16, src []byte) ([]byte, error) {
	if codec != codecZstd {
		out := bytes.NewBuffer(f.scratch[:0])
		if err := f.stream(codec, src, &limitedWriter{out, scratchBytes, errNoRoom}); err != nil {
			return nil, err
		}
		return out.Bytes(), nil
	}
	// This way needs no window, which a producer that streams declares at megabytes however little it writes.
	if err := f.startZstd(); err != nil {
		return nil, err
	}
	data, err := f.zstd.DecodeAll(src, f.scratch[:0])
	if err != nil {
		return nil, errNoRoom // Running out of room shows in several ways. Streaming tells them from damage.
	}
	return data, nil
}

func (f *inflater) startZstd() (err error) {
	if f.zstd == nil {
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxMemory(maxBatchBytes), zstd.WithDecodeAllCapLimit(true))
	}
	return err
}

func (f *inflater) stream(codec uint16, src []byte, w io.Writer) (err error) {
	var from io.Reader
	switch f.source.Reset(src); codec {
	case codecGzip:
		from, err = &f.gzip, f.gzip.Reset(&f.source)
	case codecSnappy:
		return f.streamSnappy(src, w)
	case codecLz4:
		if f.lz4 == nil {
			f.lz4 = lz4.NewReader(nil)
		}
		f.lz4.Reset(&f.source)
		from = f.lz4
	case codecZstd:
		if err = f.startZstd(); err == nil {
			from, err = f.zstd, f.zstd.Reset(&f.source)
		}
	default:
		err = fmt.Errorf("unknown compression codec %d", codec)
	}
	if err == nil {
		f.block = slices.Grow(f.block[:0], pageBytes)
		_, err = io.CopyBuffer(w, struct{ io.Reader }{from}, f.block[:pageBytes])
	}
	return err
}

func (f *inflater) streamSnappy(src []byte, w io.Writer) error {
	return snappyBlocks(src, func(block []byte, size int) error {
		var room []byte
		if size <= scratchBytes {
			f.block = slices.Grow(f.block[:0], size)
			room = f.block
		} else if mapped, err := mmap.MapRegion(nil, size, mmap.COPY, mmap.ANON, 0); err == nil {
			// A block can only be inflated whole. On the heap, the collector would set as much again aside.
			defer func() { _ = mapped.Unmap() }() // It fails only for a range that is not mapped.
			room = mapped
		}
		data, err := s2.Decode(room, block)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	})
}

// snappyBlocks calls f with each block and its inflated size. Java frames its blocks as snappy-java
// does, with a header of 16 bytes and then a length before each. Other clients write one bare block.
func snappyBlocks(src []byte, f func(block []byte, size int) error) error {
	const framing, framingHeader = "\x82SNAPPY\x00", 16
	framed := len(src) >= framingHeader && string(src[:len(framing)]) == framing
	if framed {
		src = src[framingHeader:]
	}
	for len(src) > 0 {
		n := len(src)
		if framed {
			if n < 4 || int64(binary.BigEndian.Uint32(src)) > int64(n-4) {
				return io.ErrUnexpectedEOF
			}
			n, src = int(binary.BigEndian.Uint32(src)), src[4:]
		}
		size, err := s2.DecodedLen(src[:n])
		if err != nil || size/maxSnappyRatio > n {
			return s2.ErrCorrupt
		}
		if err := f(src[:n], size); err != nil {
			return err
		}
		src = src[n:]
	}
	return nil
}

// limitedWriter fails with full rather than pass on more than room.
type limitedWriter struct {
	to   io.Writer
	room int
	full error
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	if w.room -= len(data); w.room < 0 {
		return 0, w.full
	}
	return w.to.Write(data)
}
