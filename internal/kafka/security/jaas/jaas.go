// Package jaas parses the value of sasl.jaas.config.
package jaas

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A Module is one login module and its options.
type Module struct {
	Class   string
	Options map[string]string
}

// Parse reads `class flag name=value ...;`. Values are bare, or in single or
// double quotes with Java's escapes. Its errors give a position but never quote
// the text, which holds secrets.
func Parse(text string) (Module, error) {
	s := &scanner{text: []rune(text)}
	m := Module{Class: s.word("="), Options: map[string]string{}}
	if m.Class == "" {
		return Module{}, s.expected("a login module's class")
	}
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(s.word("="))) {
		return Module{}, s.expected("required, requisite, sufficient or optional after the class")
	}
	for !s.take(';') {
		if s.atEnd() {
			return Module{}, s.expected("a closing ';'")
		}
		name, err := s.token("=", "an option's name")
		if err != nil {
			return Module{}, err
		}
		if !s.take('=') {
			return Module{}, s.expected("'=' after an option's name (a value with spaces needs quotes)")
		}
		if m.Options[name], err = s.token("", "an option's value"); err != nil {
			return Module{}, err
		}
	}
	if !s.atEnd() {
		return Module{}, s.expected("nothing after the ';' (only one login module is allowed, and a value with ';' needs quotes)")
	}
	return m, nil
}

type scanner struct {
	text  []rune
	pos   int
	start int // of the last token
}

func (s *scanner) expected(what string) error {
	return fmt.Errorf("at character %d: expected %s", s.start+1, what)
}

// atEnd moves past blanks and comments to the next token, if there is one.
func (s *scanner) atEnd() bool {
	for s.pos < len(s.text) {
		switch {
		case unicode.IsSpace(s.text[s.pos]):
			s.pos++
		case s.sees("//"):
			s.skipPast("\n")
		case s.sees("/*"):
			s.pos += 2
			s.skipPast("*/")
		default:
			s.start = s.pos
			return false
		}
	}
	s.start = s.pos
	return true
}

func (s *scanner) sees(ascii string) bool {
	return string(s.text[s.pos:min(s.pos+len(ascii), len(s.text))]) == ascii
}

func (s *scanner) skipPast(ascii string) {
	for s.pos < len(s.text) && !s.sees(ascii) {
		s.pos++
	}
	s.pos = min(s.pos+len(ascii), len(s.text))
}

func (s *scanner) take(c rune) bool {
	if s.atEnd() || s.text[s.pos] != c {
		return false
	}
	s.pos++
	return true
}

// word reads up to a blank, a quote, a ';' or one of stop.
func (s *scanner) word(stop string) string {
	s.atEnd()
	for s.pos < len(s.text) && !unicode.IsSpace(s.text[s.pos]) && !strings.ContainsRune(`;"'`+stop, s.text[s.pos]) {
		s.pos++
	}
	return string(s.text[s.start:s.pos])
}

func (s *scanner) token(stop, what string) (string, error) {
	for _, quote := range `"'` {
		if s.take(quote) {
			return s.quoted(quote)
		}
	}
	word := s.word(stop)
	switch {
	case word == "":
		return "", s.expected(what)
	case strings.ContainsAny(word, "“”‘’"):
		return "", s.expected("straight quotes, not typographic ones")
	}
	return word, nil
}

func (s *scanner) quoted(quote rune) (string, error) {
	var b strings.Builder
	for s.pos < len(s.text) {
		c := s.text[s.pos]
		s.pos++
		if c == quote {
			return b.String(), nil
		}
		if c == '\\' && s.pos < len(s.text) {
			c = s.escape()
		}
		b.WriteRune(c)
	}
	return "", s.expected("this quote to be closed")
}

func (s *scanner) escape() rune {
	c := s.text[s.pos]
	s.pos++
	if i := strings.IndexRune("abfnrtv", c); i >= 0 {
		return rune("\a\b\f\n\r\t\v"[i])
	}
	if c < '0' || c > '7' {
		return c
	}
	// Up to three octal digits, as long as they fit a byte.
	c -= '0'
	for range 2 {
		if s.pos == len(s.text) || s.text[s.pos] < '0' || s.text[s.pos] > '7' || c >= 0o40 {
			break
		}
		c = c*8 + s.text[s.pos] - '0'
		s.pos++
	}
	return c
}
