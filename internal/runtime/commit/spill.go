package commit

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

var errSpill = errors.New("one record's output is more than memory.max.bytes leaves room for, and could not be kept in a temporary file")

// spillFile keeps blocks on disk. The zero value has none.
type spillFile struct {
	file   *os.File
	linked bool
	sizes  []int
}

func (s *spillFile) write(dir string, block []byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(dir, "output-*"); err != nil {
			return spillError(err)
		}
		// Where an open file can be removed, a crash leaves nothing behind.
		s.linked = os.Remove(s.file.Name()) != nil
	}
	if _, err := s.file.Write(block); err != nil {
		return spillError(err)
	}
	s.sizes = append(s.sizes, len(block))
	return nil
}

// read calls f with each block, which is valid for that call.
func (s *spillFile) read(f func(block []byte) error) error {
	var block []byte
	var at int64
	for _, size := range s.sizes {
		block = slices.Grow(block[:0], size)[:size]
		if _, err := s.file.ReadAt(block, at); err != nil {
			return spillError(err)
		}
		if err := f(block); err != nil {
			return err
		}
		at += int64(size)
	}
	return nil
}

func (s *spillFile) close() {
	if s.file == nil {
		return
	}
	// The content is no longer needed, so a failure here loses nothing.
	if _ = s.file.Close(); s.linked {
		_ = os.Remove(s.file.Name())
	}
	*s = spillFile{}
}

func spillError(err error) error {
	return fmt.Errorf("%w: %w; give state.dir free space, or raise that setting", errSpill, err)
}
