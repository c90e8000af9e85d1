package config

import (
	"fmt"
	"maps"
	"os"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/properties"
)

// A Source supplies settings: a [Map], a [File] or the environment ([Env]).
type Source interface {
	// read reports false if the source as a whole is unreadable.
	read(*report) ([]*entry, bool)
}

// An entry is one setting as the user gave it.
type entry struct {
	written string // the key as given
	prefix  string // of a client, or ""
	key     string // canonical, without the prefix
	text    **string
	origin  string
	site    string // where a Map was given, if origin does not tell

	invalid   bool   // reported as an error already
	used      bool   // some client took it
	dismissal string // why a client did not take it
}

func newEntry(key, text, origin string) *entry {
	return &entry{written: key, text: boxed(text), origin: origin}
}

func (e *entry) value() string { return **e.text }

// Map is a [Source] of strings, numbers, booleans, string slices and, for keys
// that end in ".ms", durations.
type Map map[string]any

func (m Map) read(r *report) ([]*entry, bool) {
	entries, ok := m.From("map").read(r)
	site := callSite()
	for _, e := range entries {
		e.site = site
	}
	return entries, ok
}

// From returns the map as a [Source] whose settings are said to come from origin, such as "the
// command line", in messages and in [Config.Explain].
func (m Map) From(origin string) Source { return namedMap{m, origin} }

type namedMap struct {
	settings Map
	origin   string
}

func (m namedMap) read(r *report) ([]*entry, bool) {
	var entries []*entry
	for _, key := range slices.Sorted(maps.Keys(m.settings)) {
		s, err := spell(key, m.settings[key])
		e := newEntry(key, s, m.origin)
		if err != nil {
			r.errorf("%s (%s): %v", key, m.origin, err)
			e.invalid = true
		}
		entries = append(entries, e)
	}
	return entries, true
}

// callSite names the line that called into this package.
func callSite() string {
	pcs := make([]uintptr, 16)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	own := reflect.TypeFor[Map]().PkgPath() + "."
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, own) {
		frame, more = frames.Next()
	}
	return fmt.Sprintf("code at %s:%d", path.Base(frame.File), frame.Line)
}

func spell(key string, v any) (string, error) {
	switch v := v.(type) {
	case time.Duration:
		if !strings.HasSuffix(key, ".ms") {
			return "", fmt.Errorf("%v is a duration, which only keys that end in .ms take", v)
		}
		if v%time.Millisecond != 0 {
			return "", fmt.Errorf("%v must be a whole number of milliseconds", v)
		}
		return strconv.FormatInt(v.Milliseconds(), 10), nil
	case []string:
		return strings.Join(v, ","), nil
	}
	switch rv := reflect.ValueOf(v); {
	case rv.Kind() == reflect.String:
		return rv.String(), nil
	case rv.Kind() == reflect.Bool:
		return strconv.FormatBool(rv.Bool()), nil
	case rv.CanInt():
		return strconv.FormatInt(rv.Int(), 10), nil
	case rv.CanUint():
		return strconv.FormatUint(rv.Uint(), 10), nil
	case rv.CanFloat():
		return strconv.FormatFloat(rv.Float(), 'f', -1, rv.Type().Bits()), nil
	}
	return "", fmt.Errorf("a value of type %T must be a string, number, boolean, duration or []string instead; functions and objects are passed as options", v)
}

// File returns a [Source] that reads a Java .properties file of at most 1 MiB.
func File(path string) Source { return fileSource(path) }

type fileSource string

func (path fileSource) read(r *report) ([]*entry, bool) {
	props, err := properties.Load(string(path))
	if err != nil {
		r.errorf("%v", err)
		return nil, false
	}
	entries := make([]*entry, len(props))
	for i, p := range props {
		entries[i] = newEntry(p.Key, p.Value, fmt.Sprintf("%s:%d", path, p.Line))
	}
	return entries, true
}

// Env returns a [Source] that reads the environment variables that start with
// prefix and an underscore. With the prefix "APP", APP_LINGER_MS sets linger.ms.
// Two underscores stand for an underscore, and three for a hyphen.
func Env(prefix string) Source { return envSource(strings.TrimSuffix(prefix, "_")) }

type envSource string

var envSeparators = strings.NewReplacer("___", "-", "__", "_", "_", ".")

func (prefix envSource) read(r *report) ([]*entry, bool) {
	if prefix == "" {
		r.errorf(`config.Env needs a prefix, such as "KAFKA"`)
		return nil, false
	}
	var entries []*entry
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		name, text, _ := strings.Cut(variable, "=")
		if rest, ok := strings.CutPrefix(name, string(prefix)+"_"); ok {
			entries = append(entries, newEntry(envSeparators.Replace(strings.ToLower(rest)), text, "env "+name))
		}
	}
	return entries, true
}
