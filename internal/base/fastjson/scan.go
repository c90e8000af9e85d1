package fastjson

import (
	"encoding/binary"
	"math/bits"
)

// Functions that read take the text and an index, and return the index after what they read,
// or giveUp.
const giveUp = -1

// peek returns b[i], or 0 at the end and after giveUp.
func peek(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func space(b []byte, i int) int {
	for c := peek(b, i); c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r'); c = peek(b, i) {
		i++
	}
	return i
}

func literal(b []byte, i int, word string) int {
	if end := i + len(word); end <= len(b) && string(b[i:end]) == word {
		return end
	}
	return giveUp
}

// digits reads one or more.
func digits(b []byte, i int) int {
	if peek(b, i)-'0' > 9 {
		return giveUp
	}
	for peek(b, i)-'0' <= 9 {
		i++
	}
	return i
}

var powersOfTen = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// decimal reads any digits, eight at a time. Their value wraps if it is too large.
func decimal(b []byte, i int) (n uint64, end int) {
	const ones = 0x0101010101010101
	for i >= 0 && i+8 <= len(b) {
		w := binary.LittleEndian.Uint64(b[i:]) ^ '0'*ones
		above9 := (w | (w&(0x7f*ones) + (0x80-10)*ones)) & (0x80 * ones)
		count := bits.TrailingZeros64(above9) / 8
		// Zeros take the place of what follows the digits, and then neighbours merge in pairs.
		w <<= uint(64 - 8*count)
		w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
		w = (w*100 + w>>16) & 0x0000ffff0000ffff
		n = n*powersOfTen[count] + uint64(uint32(w*10000+w>>32))
		if i += count; count < 8 {
			return n, i
		}
	}
	for c := peek(b, i) - '0'; c <= 9; c = peek(b, i) - '0' {
		n = n*10 + uint64(c)
		i++
	}
	return n, i
}

func number(b []byte, i int) int {
	if peek(b, i) == '-' {
		i++
	}
	if peek(b, i) == '0' {
		i++
	} else {
		i = digits(b, i)
	}
	if peek(b, i) == '.' {
		i = digits(b, i+1)
	}
	if peek(b, i)|0x20 == 'e' {
		if c := peek(b, i+1); c == '+' || c == '-' {
			i++
		}
		i = digits(b, i+1)
	}
	return i
}

// colon reads what lies between a key and its value.
func colon(b []byte, i int) int {
	if i = space(b, i); peek(b, i) != ':' {
		return giveUp
	}
	return space(b, i+1)
}

// first reads an opening bracket, and reports whether an item follows. If none does, it also
// reads the closing bracket, which in ASCII is two further on.
func first(b []byte, i int, open byte) (int, bool) {
	if peek(b, i) != open {
		return giveUp, false
	}
	if i = space(b, i+1); peek(b, i) == open+2 {
		return i + 1, false
	}
	return i, true
}

// next reads the comma or closing bracket after an item, and reports whether another follows.
func next(b []byte, i int, closing byte) (int, bool) {
	switch i = space(b, i); peek(b, i) {
	case ',':
		return space(b, i+1), true
	case closing:
		return i + 1, false
	default:
		return giveUp, false
	}
}

// skip checks and passes over any value.
func (d *decoder) skip(b []byte, i, depth int) int {
	switch c := peek(b, i); c {
	case '"':
		return d.skipString(b, i)
	case 't':
		return literal(b, i, "true")
	case 'f':
		return literal(b, i, "false")
	case 'n':
		return literal(b, i, "null")
	case '[', '{':
		if depth > maxDepth {
			return giveUp
		}
		i, more := first(b, i, c)
		for more {
			if c == '{' {
				i = colon(b, d.skipString(b, i))
			}
			i, more = next(b, d.skip(b, i, depth+1), c+2)
		}
		return i
	default:
		return number(b, i)
	}
}

func (d *decoder) skipString(b []byte, i int) int {
	if peek(b, i) != '"' {
		return giveUp
	}
	if end := plainEnd(b, i+1); peek(b, end) == '"' {
		return end + 1
	}
	d.scratch, i = unquote(d.scratch[:0], b, i)
	return i
}
