package fastjson

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// The characters with a short escape, and the letters that stand for them.
const (
	escaped = "\"\\\b\f\n\r\t/"
	letters = `"\bfnrt/`
)

// unusual sets the high bit of the first byte that is a quote, a backslash, a control character or
// not ASCII. Later bytes may be spoilt.
func unusual(w uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// A subtraction sets a byte's high bit where it borrows. Flipping bit 1 makes a quote a space,
	// and keeps the control characters below that.
	return (w | (w ^ 2*ones - '!'*ones) | (w ^ '\\'*ones - ones)) & highs
}

// plainEnd returns the index of the first unusual byte from i on, or len(b). It looks at sixteen
// bytes at a time.
func plainEnd(b []byte, i int) int {
	for ; i+16 <= len(b); i += 16 {
		words := (*[16]byte)(b[i:])
		if low, high := unusual(binary.LittleEndian.Uint64(words[:])), unusual(binary.LittleEndian.Uint64(words[8:])); low|high != 0 {
			n := bits.TrailingZeros64(low)
			return i + (n+n>>6*bits.TrailingZeros64(high))/8
		}
	}
	if i+8 <= len(b) {
		if found := unusual(binary.LittleEndian.Uint64(b[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		i += 8
	}
	// The last word overlaps what came before, which the shift drops. The zeros that it brings in
	// are control characters, and so end the search.
	if left := len(b) - i; left > 0 && len(b) >= 8 {
		return i + bits.TrailingZeros64(unusual(binary.LittleEndian.Uint64(b[len(b)-8:])>>(64-8*left)))/8
	}
	for i < len(b) && b[i] >= ' ' && b[i] < utf8.RuneSelf && b[i] != '"' && b[i] != '\\' {
		i++
	}
	return i
}

// appendString quotes s. It gives up, returning nil, if s is not UTF-8.
func appendString(dst []byte, s string) []byte {
	b := unsafe.Slice(unsafe.StringData(s), len(s))
	dst = append(dst, '"')
	for {
		n := plainEnd(b, 0)
		if dst = append(dst, b[:n]...); n == len(b) {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRune(b[n:])
		switch short := strings.IndexByte(escaped, b[n]); {
		case r == utf8.RuneError && size == 1:
			return nil
		case short >= 0:
			dst = append(dst, '\\', letters[short])
		case r < ' ', r == '\u2028', r == '\u2029':
			dst = hex.AppendEncode(append(dst, `\u`...), []byte{byte(r >> 8), byte(r)})
		default:
			dst = append(dst, b[n:n+size]...)
		}
		b = b[n+size:]
	}
}

// unquote appends the text of the string at b[i] to dst, and returns the index after it. It gives
// up on invalid UTF-8 and on half a surrogate pair.
func unquote(dst, b []byte, i int) ([]byte, int) {
	if peek(b, i) != '"' {
		return dst, giveUp
	}
	return unquoteRest(dst, b, i+1)
}

// unquoteRest is unquote from within a string.
func unquoteRest(dst, b []byte, i int) ([]byte, int) {
	for {
		n := plainEnd(b, i)
		dst = append(dst, b[i:n]...)
		var r rune
		switch peek(b, n) {
		case '"':
			return dst, n + 1
		case '\\':
			if r, i = unescape(b, n); i == giveUp {
				return dst, giveUp
			}
		default:
			var size int
			if r, size = utf8.DecodeRune(b[n:]); size < 2 {
				return dst, giveUp
			}
			i = n + size
		}
		dst = utf8.AppendRune(dst, r)
	}
}

func unescape(b []byte, i int) (rune, int) {
	if short := strings.IndexByte(letters, peek(b, i+1)); short >= 0 {
		return rune(escaped[short]), i + 2
	}
	r := codeUnit(b[i:])
	if r < 0 {
		return 0, giveUp
	}
	if !utf16.IsSurrogate(r) {
		return r, i + 6
	}
	if r = utf16.DecodeRune(r, codeUnit(b[i+6:])); r == utf8.RuneError {
		return 0, giveUp
	}
	return r, i + 12
}

// codeUnit reads \uXXXX, or returns -1.
func codeUnit(b []byte) rune {
	var unit [2]byte
	if len(b) < 6 || string(b[:2]) != `\u` {
		return -1
	}
	if _, err := hex.Decode(unit[:], b[2:6]); err != nil {
		return -1
	}
	return rune(binary.BigEndian.Uint16(unit[:]))
}
