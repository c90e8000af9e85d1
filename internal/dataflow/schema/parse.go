package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var token = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|#\d+|\w+|\S`)

// Check reports whether a description can be read.
func Check(description string) error {
	_, _, err := parse(description)
	return err
}

// parse gives no form for an encoding that has none.
func parse(description string) (encoding string, f *form, err error) {
	encoding, rest, _ := strings.Cut(description, " ")
	if rest == "" {
		return encoding, nil, nil
	}
	p := parser{tokens: token.FindAllString(rest, -1), labels: map[string]*form{}}
	if f = p.form(); p.failed || len(p.tokens) > 0 {
		return "", nil, fmt.Errorf("%.80q does not describe a type", rest)
	}
	return encoding, f, nil
}

type parser struct {
	tokens []string
	labels map[string]*form
	failed bool
}

func (p *parser) next() (t string) {
	if p.failed = p.failed || len(p.tokens) == 0; !p.failed {
		t, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return t
}

func (p *parser) accept(t string) bool {
	return len(p.tokens) > 0 && p.tokens[0] == t && p.next() == t
}

func (p *parser) require(holds bool) { p.failed = p.failed || !holds }

func (p *parser) form() *form {
	f, t := new(form), p.next()
	if p.labels[t] != nil {
		return p.labels[t]
	} else if strings.HasPrefix(t, "#") {
		p.labels[t], t = f, p.next()
	}
	switch {
	case t == "*":
		f.kind, f.elem = nullable, p.form()
	case t == "[" && p.accept("]"):
		f.kind, f.elem = list, p.form()
	case t == "[":
		n, err := strconv.Atoi(p.next())
		p.require(err == nil && p.accept("]"))
		f.kind, f.length, f.elem = array, n, p.form()
	case t == mapping && p.accept("["):
		f.kind, f.key = mapping, p.form()
		p.require(p.accept("]"))
		f.elem = p.form()
	case t == "{":
		for f.kind = object; !p.failed && !p.accept("}"); {
			p.require(len(f.fields) == 0 || p.accept(","))
			f.fields = append(f.fields, p.field())
		}
	default:
		f.kind = t
		p.require(plainName.MatchString(t) && !slices.Contains([]string{object, list, array, mapping, nullable}, t))
	}
	return f
}

func (p *parser) field() field {
	f := field{name: p.next()}
	if !plainName.MatchString(f.name) {
		name, err := strconv.Unquote(f.name)
		f.name = name
		p.require(err == nil)
	}
	for _, option := range omitOptions {
		if p.accept(option) {
			f.omit = append(f.omit, option)
		}
	}
	f.form = p.form()
	return f
}
