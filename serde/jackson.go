package serde

import (
	"bytes"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

// Jackson is [JSON] with strings escaped as by Jackson's writeValueAsBytes. Use it where bytes must
// equal a Java app's: for keys, and for the left values of a foreign-key join that is taken over.
// Fields, floats and times are written as JSON writes them, so give them Java's order and form.
func Jackson[T any]() Serde[T] { return jacksonSerde[T]{JSON[T]()} }

type jacksonSerde[T any] struct{ Serde[T] }

func (s jacksonSerde[T]) Append(c *Context, dst []byte, v T) ([]byte, error) {
	all, err := s.Serde.Append(c, dst, v)
	if err != nil {
		return all, err
	}
	for i := len(dst); i < len(all); i++ {
		if all[i] == '\\' || all[i] >= 0xf0 {
			return appendJacksonEscapes(all[:i], bytes.Clone(all[i:])), nil
		}
	}
	return all, nil
}

// appendJacksonEscapes copies valid JSON. Jackson writes upper-case digits, escapes characters
// above U+FFFF, and leaves the line and paragraph separators alone.
func appendJacksonEscapes(dst, text []byte) []byte {
	for len(text) > 0 {
		r, n := utf8.DecodeRune(text)
		switch {
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			dst = fmt.Appendf(dst, `\u%04X\u%04X`, high, low)
		case r != '\\':
			dst = append(dst, text[:n]...)
		case text[1] != 'u':
			n = 2
			dst = append(dst, text[:n]...)
		default:
			switch n = 6; string(text[2:n]) {
			case "2028":
				dst = append(dst, "\u2028"...)
			case "2029":
				dst = append(dst, "\u2029"...)
			default:
				dst = append(append(dst, `\u`...), bytes.ToUpper(text[2:n])...)
			}
		}
		text = text[n:]
	}
	return dst
}
