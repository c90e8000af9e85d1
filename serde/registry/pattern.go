package registry

import (
	"fmt"
	"regexp"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxMatchTime bounds a match that backtracks, which can take time exponential in its text.
const maxMatchTime = time.Second

// compilePattern takes Go's engine, whose time is linear, unless the pattern needs more: lookaround,
// a backreference or a \u escape.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return linear, nil
	}
	re, err := regexp2.Compile(pattern, regexp2.RE2) // so that \d, \w and $ mean the same in both
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = maxMatchTime
	return backtracking{re}, nil
}

type backtracking struct{ *regexp2.Regexp }

// slowPattern is the panic that ends a validation. Neither verdict would be true, and the validator
// takes no error.
type slowPattern string

func (b backtracking) MatchString(s string) bool {
	matches, err := b.Regexp.MatchString(s)
	if err != nil {
		panic(slowPattern(b.String()))
	}
	return matches
}

// recoverSlowPattern must be deferred.
func recoverSlowPattern(err *error) {
	switch v := recover().(type) {
	case nil:
	case slowPattern:
		*err = fmt.Errorf("the pattern %.100q takes over %v on this value: simplify it", string(v), maxMatchTime)
	default:
		panic(v)
	}
}

// skipPattern is for a schema that validates nothing, whose patterns may be in any dialect.
func skipPattern(pattern string) (jsonschema.Regexp, error) { return unusedPattern(pattern), nil }

type unusedPattern string

func (p unusedPattern) String() string        { return string(p) }
func (unusedPattern) MatchString(string) bool { return true }
