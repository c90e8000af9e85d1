// Package properties reads Java's .properties format, as people save it.
//
// Unlike general libraries for the format it keeps line numbers, and its errors
// never quote the file, which may hold secrets.
package properties

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 1 << 20

// A Property is one key and value, and the line on which it starts.
type Property struct {
	Key, Value string
	Line       int
}

// ReadFile is [os.ReadFile] for files of at most [MaxBytes].
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err == nil && len(data) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return data, err
}

// Load reads and parses a file.
func Load(path string) ([]Property, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	props, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return props, nil
}

const blanks = " \t\f"

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse returns the properties in order, duplicates included. It differs from
// Java in dropping blanks at the end of a value, unless they are escaped.
func Parse(data []byte) ([]Property, error) {
	content := decode(data)
	if strings.ContainsRune(content, 0) {
		return nil, errors.New("not a text file; save it as UTF-8")
	}
	lines := strings.Split(newlines.Replace(content), "\n")
	var props []Property
	for i := 0; i < len(lines); i++ {
		// Joining files leaves byte-order marks at the start of later lines.
		line := strings.TrimLeft(lines[i], blanks+"\ufeff\u00a0")
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		start := i + 1
		var logical strings.Builder
		for endsInEscape(line) {
			logical.WriteString(line[:len(line)-1])
			if line = ""; i+1 < len(lines) {
				i++
				line = strings.TrimLeft(lines[i], blanks)
			}
		}
		logical.WriteString(line)
		if logical.Len() == 0 {
			continue
		}
		rawKey, rawValue := split(logical.String())
		key, keyOK := unescape(rawKey)
		value, valueOK := unescape(rawValue)
		if !keyOK || !valueOK {
			return nil, fmt.Errorf(`line %d: \u must be followed by four hexadecimal digits; write a backslash as \\`, start)
		}
		props = append(props, Property{Key: key, Value: value, Line: start})
	}
	return props, nil
}

// decode reads UTF-16 if a byte-order mark says so, else UTF-8 if valid, else Latin-1.
func decode(data []byte) string {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && order.Uint16(data) == 0xfeff {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			return string(utf16.Decode(units[1:]))
		}
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if utf8.Valid(data) {
		return string(data)
	}
	runes := make([]rune, len(data))
	for i, b := range data {
		runes[i] = rune(b)
	}
	return string(runes)
}

func endsInEscape(s string) bool { return (len(s)-len(strings.TrimRight(s, `\`)))%2 == 1 }

func split(line string) (key, value string) {
	end := 0
	for end < len(line) && !strings.ContainsRune("=:"+blanks, rune(line[end])) {
		if line[end] == '\\' {
			end++
		}
		end++
	}
	end = min(end, len(line))
	key, value = line[:end], strings.TrimLeft(line[end:], blanks)
	if value != "" && (value[0] == '=' || value[0] == ':') {
		value = strings.TrimLeft(value[1:], blanks)
	}
	trimmed := strings.TrimRight(value, blanks)
	if endsInEscape(trimmed) && len(trimmed) < len(value) {
		return key, value[:len(trimmed)+1]
	}
	return key, trimmed
}

func unescape(s string) (string, bool) {
	if !strings.Contains(s, `\`) {
		return s, true
	}
	// Two \u escapes may be the halves of one character, so gather UTF-16.
	var out []uint16
	in := []rune(s)
	for i := 0; i < len(in); i++ {
		c := in[i]
		if c == '\\' && i+1 < len(in) {
			i++
			c = in[i]
			if c == 'u' {
				if i+4 >= len(in) {
					return "", false
				}
				unit, err := strconv.ParseUint(string(in[i+1:i+5]), 16, 16)
				if err != nil {
					return "", false
				}
				out = append(out, uint16(unit))
				i += 4
				continue
			}
			if j := strings.IndexRune("tnrf", c); j >= 0 {
				c = rune("\t\n\r\f"[j])
			}
		}
		out = utf16.AppendRune(out, c)
	}
	return string(utf16.Decode(out)), true
}
