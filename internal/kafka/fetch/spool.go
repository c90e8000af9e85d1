package fetch

import (
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
)

const (
	pageBytes = 16 << 10
	// leastSpoolBytes lets a few batches of a broker's largest default size stay in memory at any budget.
	leastSpoolBytes = 4 << 20
)

var pagePool = sync.Pool{New: func() any { return new([pageBytes]byte) }}

// spool holds the batches that are larger than their partition's share of memory, as fetched or as
// inflated. It keeps their pages in memory up to its limit, and the rest in a temporary file. So no
// reader ever waits for another's memory, which could be for ever if that one waits for a watermark.
// It is safe for concurrent use.
type spool struct {
	limit int64
	log   *slog.Logger
	// These have a token for each batch that is being inflated, since that takes megabytes.
	smallInflations, largeInflations chan struct{}
	// inflaters are not shared among spools: they hold channels, which must stay within one simulation.
	inflaters sync.Pool

	mu     sync.Mutex
	dir    string
	used   int64    // in memory
	file   *os.File // nil while no page is in it
	linked bool
	end    int64
	vacant []int64 // places before end
	warned bool
}

func newSpool(limit int64, log *slog.Logger) *spool {
	large := max(1, int(limit/leastSpoolBytes))
	return &spool{limit: limit, log: log, smallInflations: make(chan struct{}, min(runtime.GOMAXPROCS(0), 4*large)), largeInflations: make(chan struct{}, large)}
}

// page is in memory, or else in the file.
type page struct {
	memory *[pageBytes]byte
	file   *os.File
	at     int64
}

// keep takes over a page of memory.
func (s *spool) keep(memory *[pageBytes]byte) page {
	p, err := s.place(memory)
	if p.file != nil {
		if _, err = p.file.WriteAt(memory[:], p.at); err == nil {
			pagePool.Put(memory)
			return p
		}
		s.free([]page{p})
	}
	if err != nil {
		s.mu.Lock()
		first := !s.warned
		s.used, s.warned = s.used+pageBytes, true
		if s.mu.Unlock(); first {
			s.log.Warn("large record batches stay in memory beyond memory.max.bytes, since they cannot be written to a temporary file", "error", err)
		}
	}
	return page{memory: memory}
}

func (s *spool) place(memory *[pageBytes]byte) (p page, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used+pageBytes <= s.limit {
		s.used += pageBytes
		return page{memory: memory}, nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "input-*"); err != nil {
			return p, err
		}
		// Where an open file can be removed, a crash leaves nothing behind.
		s.linked = os.Remove(s.file.Name()) != nil
	}
	if last := len(s.vacant) - 1; last >= 0 {
		p.at, s.vacant = s.vacant[last], s.vacant[:last]
	} else {
		p.at, s.end = s.end, s.end+pageBytes
	}
	p.file = s.file
	return p, nil
}

func (s *spool) free(pages []page) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range pages {
		if p.memory != nil {
			s.used -= pageBytes
			pagePool.Put(p.memory)
		} else if p.file == s.file {
			s.vacant = append(s.vacant, p.at)
		}
	}
	if int64(len(s.vacant))*pageBytes == s.end {
		s.closeFile()
	}
}

// close makes the pages in the file unreadable.
func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeFile()
}

func (s *spool) closeFile() {
	if s.file == nil {
		return
	}
	// The content is no longer needed, so a failure here loses nothing.
	if _ = s.file.Close(); s.linked {
		_ = os.Remove(s.file.Name())
	}
	s.file, s.end, s.vacant = nil, 0, nil
}

// extent is a run of bytes in a spool. One goroutine uses it at a time.
type extent struct {
	spool   *spool
	pages   []page
	filling *[pageBytes]byte // the last page, until it is full or finished
	size    int64
	cleanup runtime.Cleanup
}

// extentOf returns a finished copy of data.
func (s *spool) extentOf(data []byte) *extent {
	e := &extent{spool: s}
	_, _ = e.Write(data) // It never fails.
	e.finish()
	return e
}

// Write never fails.
func (e *extent) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if e.filling == nil {
			e.filling = pagePool.Get().(*[pageBytes]byte)
		}
		n := copy(e.filling[e.size%pageBytes:], rest)
		if rest, e.size = rest[n:], e.size+int64(n); e.size%pageBytes == 0 {
			e.pages, e.filling = append(e.pages, e.spool.keep(e.filling)), nil
		}
	}
	return len(data), nil
}

// finish ends the writing. A reader may drop the chunks of a subscription that has ended without
// releasing them, so from now on the collector frees the pages if nobody else has.
func (e *extent) finish() {
	if e.filling != nil {
		e.pages, e.filling = append(e.pages, e.spool.keep(e.filling)), nil
	}
	e.cleanup = runtime.AddCleanup(e, e.spool.free, e.pages)
}

// read fills dst with the bytes from at on, which must exist.
func (e *extent) read(dst []byte, at int64) error {
	defer runtime.KeepAlive(e)
	for len(dst) > 0 {
		p, within := e.pages[at/pageBytes], at%pageBytes
		n := min(int64(len(dst)), pageBytes-within)
		if p.memory != nil {
			copy(dst, p.memory[within:])
		} else if _, err := p.file.ReadAt(dst[:n], p.at+within); err != nil {
			return fmt.Errorf("reading a large batch back from its temporary file: %w", err)
		}
		dst, at = dst[n:], at+n
	}
	return nil
}

// free may be repeated, and e may be nil.
func (e *extent) free() {
	if e != nil && e.pages != nil {
		e.cleanup.Stop()
		e.spool.free(e.pages)
		e.pages = nil
	}
}
