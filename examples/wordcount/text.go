package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// maxPiece bounds a record. A longer line is split between two words.
const maxPiece = 256 << 10

// text is a file that can be read twice.
type text struct {
	name string
	file *os.File
	// spooled is set if file is a temporary copy of a pipe.
	spooled bool
}

type texts []text

// openTexts opens the files and checks that they are text. The caller closes the result.
func openTexts(names []string) (all texts, err error) {
	for _, name := range names {
		t, err := openText(name)
		if t.file != nil {
			all = append(all, t)
		}
		if err == nil {
			err = t.eachLine(func([]byte) error { return nil })
		}
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

func openText(name string) (text, error) {
	f, err := os.Open(name)
	if err != nil {
		return text{}, err
	}
	info, err := f.Stat()
	if err != nil || info.Mode().IsRegular() || info.IsDir() {
		return text{name: name, file: f}, err
	}
	spool, err := os.CreateTemp("", "wordcount-")
	if err == nil {
		_, err = io.Copy(spool, f)
	}
	return text{name, spool, true}, errors.Join(err, f.Close())
}

func (all texts) close() {
	for _, t := range all {
		if _ = t.file.Close(); t.spooled {
			_ = os.Remove(t.file.Name())
		}
	}
}

// eachLine calls f with each line as UTF-8, valid for that call.
func (t text) eachLine(f func(line []byte) error) error {
	if _, err := t.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	scanner := bufio.NewScanner(decode(t.file))
	scanner.Buffer(nil, 2*maxPiece)
	number := 0
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, '\n'); len(data) <= maxPiece || (i >= 0 && i <= maxPiece) {
			return bufio.ScanLines(data, atEOF)
		}
		end := maxPiece
		for end > maxPiece-utf8.UTFMax && !utf8.RuneStart(data[end]) {
			end--
		}
		i := bytes.LastIndexFunc(data[:end], separates)
		if i < 0 {
			return 0, nil, fmt.Errorf("a word is longer than %d bytes", maxPiece)
		}
		_, size := utf8.DecodeRune(data[i:])
		number--
		return i + size, data[:i+size], nil
	})
	for scanner.Scan() {
		line := scanner.Bytes()
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return fmt.Errorf("%s, line %d: the encoding is not UTF-8, nor UTF-16 with a byte-order mark: save the file as UTF-8 text", t.name, max(1, number))
		}
		if err := f(line); err != nil {
			return fmt.Errorf("%s, line %d: %w", t.name, max(1, number), err)
		}
	}
	if err := scanner.Err(); err != nil {
		return fmt.Errorf("%s, line %d: %w", t.name, number+1, err)
	}
	return nil
}

// decode follows a byte-order mark. Without one it passes the bytes on, to be checked as UTF-8.
func decode(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(4) // An error comes again with the first read.
	switch {
	case string(start) == "\xff\xfe\x00\x00" || string(start) == "\x00\x00\xfe\xff":
		return transform.NewReader(buffered, utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder())
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		_, _ = buffered.Discard(3)
		return buffered
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}
