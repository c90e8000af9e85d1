package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// reportUnused accounts for every entry that no client took.
func (r *resolver) reportUnused() {
	for _, v := range r.views {
		for _, val := range v.values {
			if val.given != nil && !val.idle {
				val.given.used = true
			}
		}
	}
	for _, e := range r.entries {
		if e.used || e.invalid {
			continue
		}
		if fix := reason(unsupported, e.key); fix != "" && e.value() != "" {
			r.errorf("%s (%s) cannot be honoured: %s", e.written, e.origin, fix)
		} else if len(r.warnings) <= maxFindings {
			r.warnUnused(e)
		}
	}
}

func (r *resolver) whyUnused(e *entry) string {
	if why := cmp.Or(e.dismissal, reason(noEffect, e.key), reason(noEffect, e.written)); why != "" {
		return why
	}
	known := defined(e.key)
	_, handler := handlers[e.key]
	switch {
	case reason(unsupported, e.key) != "":
		return "it is empty"
	case r.mode == standalone && (known || handler || e.prefix == topicPrefix):
		return "a standalone producer does not use it"
	case known || handler:
		return "it is not a setting of that client; remove the prefix " + e.prefix
	}
	return ""
}

var settingName = regexp.MustCompile(`^[a-zA-Z][\w-]{0,30}(\.[\w-]{1,30}){1,9}$|^[a-z]{1,12}$`)

func (r *resolver) warnUnused(e *entry) {
	if why := r.whyUnused(e); why != "" {
		r.warnf("%s (%s) has no effect: %s", e.written, e.origin, why)
		return
	}
	suggestion := nearest(e.written)
	if s := nearest(e.key); suggestion == "" && s != "" {
		suggestion = e.prefix + s
	}
	switch {
	case suggestion != "":
		r.warnf("%s (%s) is unknown and has no effect; did you mean %s?", e.written, e.origin, suggestion)
	case settingName.MatchString(e.written) && (e.value() != "" || strings.Contains(e.written, ".")):
		r.warnf("%s (%s) is unknown and has no effect", e.written, e.origin)
	default:
		// Perhaps a stray line of a private key or a password, so it is not quoted.
		r.warnf("%s is not a setting and has no effect; if it continues a value, end the line before it with a backslash", e.origin)
	}
}

// nearest returns the known key that key is probably a typo for, or "".
func nearest(key string) string {
	if len(key) > 100 {
		return ""
	}
	key = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(key))
	best, bestDistance := "", min(max(len(key)/4, 1), 4)+1
	consider := func(prefix, candidate string) {
		distance := 1
		if key+".ms" != prefix+candidate {
			if gap := len(prefix) + len(candidate) - len(key); max(gap, -gap) >= bestDistance {
				return
			}
			distance = levenshtein.ComputeDistance(key, prefix+candidate)
		}
		if distance < bestDistance {
			best, bestDistance = prefix+candidate, distance
		}
	}
	for _, d := range definitions {
		consider("", d.key)
	}
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		consider("", alias)
	}
	for _, c := range clients {
		for _, prefix := range c.prefixes[1:] {
			for _, d := range definitions {
				if d.scope&c.scope != 0 {
					consider(prefix, d.key)
				}
			}
		}
	}
	return best
}

var secretName = regexp.MustCompile(`(?i)password|secret|token|credential|jaas`)

func looksSecret(key string) bool { return secretName.MatchString(key) }
