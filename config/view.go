package config

import (
	"fmt"
	"log/slog"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/internal/base/properties"
)

// A View is one client's effective settings, already validated. It is
// immutable. A key that the client does not know reads as the zero value.
// Printing or logging a View hides its secrets.
type View struct {
	values map[string]value
}

// A value is one effective setting.
type value struct {
	// Behind a pointer, since fmt walks a View in an unexported field without
	// calling its Format method.
	text   **string
	origin string
	given  *entry // nil unless the user set it
	idle   bool   // other settings leave it without effect
	secret bool
}

func boxed(s string) **string { return new(&s) }

// String returns a setting in its canonical spelling. Secrets come in the clear.
func (v View) String(key string) string {
	if val, ok := v.values[key]; ok {
		return **val.text
	}
	return ""
}

// Int returns a numeric setting. For acks, "all" is -1.
func (v View) Int(key string) int64 {
	s := v.String(key)
	if key == Acks && s == "all" {
		return -1
	}
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}

// Bool returns a boolean setting.
func (v View) Bool(key string) bool { return v.String(key) == "true" }

// Duration returns a setting in milliseconds. It is at most about 146 years,
// so that adding a time or another setting to it cannot overflow.
func (v View) Duration(key string) time.Duration {
	const limit = math.MaxInt64 / 2 / int64(time.Millisecond)
	return time.Duration(min(v.Int(key), limit)) * time.Millisecond
}

// List returns the items of a setting that is separated by commas.
func (v View) List(key string) []string { return splitList(v.String(key)) }

// IsSet reports whether the value came from a [Source], even if it is empty,
// rather than from a default.
func (v View) IsSet(key string) bool { return v.values[key].given != nil }

// Format prints the settings without their secrets.
func (v View) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, v.LogValue()) }

// LogValue logs the settings without their secrets.
func (v View) LogValue() slog.Value {
	var attrs []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(v.values)) {
		if shown := v.shown(key); shown != "" {
			attrs = append(attrs, slog.String(key, shown))
		}
	}
	return slog.GroupValue(attrs...)
}

func (v View) explain() map[string]Setting {
	settings := make(map[string]Setting, len(v.values))
	for key, val := range v.values {
		settings[key] = Setting{Value: v.shown(key), Origin: val.origin}
	}
	return settings
}

func (v View) shown(key string) string { return redact(v.String(key), v.values[key].secret) }

const hidden = "[hidden]"

var (
	userInfo  = regexp.MustCompile(`(^|://)[^@]*:[^@]*@(?:[^,/]*@)*`)
	urlScheme = regexp.MustCompile(`^\w*://`)
	urlQuery  = regexp.MustCompile(`(://[^?,]*\?)[^,]+`)
	// As when a stray backslash joins the next line to a value.
	embedded = regexp.MustCompile(`(?i)PRIVATE\s+KEY|(password|secret|token|user\.info|jaas\.config)\s*=`)
)

// redact also catches secrets inside values that are otherwise public.
func redact(s string, secret bool) string {
	if s != "" && secret || embedded.MatchString(s) || properties.IsBase64Key(s) {
		return hidden
	}
	s = userInfo.ReplaceAllStringFunc(s, func(match string) string {
		return urlScheme.FindString(match) + hidden + "@"
	})
	return urlQuery.ReplaceAllString(s, "${1}"+hidden)
}

// derive replaces a default; a value that the user set stays.
func (v View) derive(key, text, origin string) {
	if !v.IsSet(key) {
		v.put(key, text, origin)
	}
}

func (v View) put(key, text, origin string) {
	v.values[key] = value{text: boxed(text), origin: origin, secret: v.values[key].secret}
}

// cite names a setting in a message as the user wrote it.
func (v View) cite(key string) string {
	if e := v.values[key].given; e != nil {
		return fmt.Sprintf("%s=%s (%s)", e.written, v.shown(key), e.origin)
	}
	return fmt.Sprintf("%s=%s (%s)", key, v.shown(key), v.values[key].origin)
}
