package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A mode is what the settings are for.
type mode int

const (
	app mode = iota
	reader
	standalone
)

// A resolver turns the user's entries into each client's view.
type resolver struct {
	report
	mode    mode
	entries []*entry          // in the order given, without those replaced by later ones
	byKey   map[string]*entry // by prefix and canonical key
	views   map[scope]View
}

func build(m mode, sources []Source) (*Config, error) {
	r := &resolver{mode: m, byKey: map[string]*entry{}, views: map[scope]View{}}
	if !r.read(sources) {
		return nil, r.err()
	}
	r.expandPlaceholders()
	r.translateHandlers()
	for _, c := range clients {
		if m != standalone || c.scope&(producer|registry) != 0 {
			r.views[c.scope] = r.resolve(c)
		}
	}
	topic := r.resolveTopic()
	r.derive(topic)
	r.reportUnused()
	if err := r.err(); err != nil {
		return nil, err
	}
	return &Config{views: r.views, topic: topic, warnings: r.warnings}, nil
}

func (r *resolver) read(sources []Source) bool {
	readable := true
	for _, s := range sources {
		if s == nil {
			r.errorf("a source is nil; pass a config.Map, config.File or config.Env")
			return false
		}
		entries, ok := s.read(&r.report)
		readable = readable && ok
		r.merge(entries)
	}
	r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool { return r.byKey[e.prefix+e.key] != e })
	return readable
}

// merge adds one source's entries. Within a source, a key's own name wins over
// another spelling of it.
func (r *resolver) merge(entries []*entry) {
	own := map[string]*entry{}
	for _, e := range entries {
		e.prefix, e.key = splitPrefix(e.written)
		if canonical, ok := aliases[e.key]; ok && e.prefix != topicPrefix {
			e.key = canonical
		} else {
			own[e.written] = e
		}
	}
	for _, e := range entries {
		if winner := own[e.prefix+e.key]; winner != nil && winner != e {
			if winner.written != e.written && winner.value() != e.value() {
				r.warnf("%s (%s) has no effect: %s wins over it", e.written, e.origin, winner.written)
			}
			continue
		}
		r.entries = append(r.entries, e)
		r.byKey[e.prefix+e.key] = e
	}
}

var prefixes = []string{
	"producer.", "consumer.", "main.consumer.", "restore.consumer.", "global.consumer.", "admin.", topicPrefix, registryPrefix,
}

func splitPrefix(written string) (prefix, key string) {
	if written != SchemaRegistryURL {
		for _, p := range prefixes {
			if rest, ok := strings.CutPrefix(written, p); ok {
				return p, rest
			}
		}
	}
	return "", written
}

func (r *resolver) resolve(c client) View {
	v := View{values: map[string]value{}}
	for _, d := range definitions {
		if d.scope&c.scope == 0 {
			continue
		}
		val := value{text: boxed(d.fallback), origin: "default", secret: d.kind.secret}
		for _, prefix := range c.prefixes {
			e := r.byKey[prefix+d.key]
			// The brokers' trust store and key are not the registry's.
			if e == nil || c.scope == registry && prefix == "" && d.scope != registry {
				continue
			}
			if canonical, ok := r.parse(e, d.kind); ok {
				if val.given != nil {
					val.given.dismissal = e.written + " wins over it"
				}
				val = value{text: boxed(canonical), origin: e.source(d.key), given: e, secret: d.kind.secret}
			}
		}
		v.values[d.key] = val
	}
	return v
}

// source is the entry's origin, with the key as written if that is not key.
func (e *entry) source(key string) string {
	origin := cmp.Or(e.site, e.origin)
	if e.written == key {
		return origin
	}
	return fmt.Sprintf("%s (%s)", origin, e.written)
}

func (r *resolver) parse(e *entry, k kind) (string, bool) {
	if e.invalid {
		return "", false
	}
	s := strings.TrimRight(e.value(), "\r\n")
	if !k.secret {
		s = strings.TrimSpace(s)
	}
	canonical, ok := k.parse(s)
	switch hint := misreading(s); {
	case !ok:
		r.errorf("%s=%.200q (%s): must be %s%s", e.written, redact(s, k.secret), e.origin, k.allowed, hint)
		e.invalid = true
	case hint != "" && e.key != SASLJAASConfig:
		r.warnf("%s (%s) is taken exactly as written%s", e.written, e.origin, hint)
	}
	return canonical, ok
}

// misreading spots habits from other formats, which become part of the value.
func misreading(s string) string {
	switch {
	case len(s) >= 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\''):
		return "; quotes are part of a value"
	case strings.Contains(s, " # "):
		return "; a comment needs a line of its own"
	}
	return ""
}

// resolveTopic passes every "topic." key on: the broker is their judge.
func (r *resolver) resolveTopic() View {
	v := View{values: map[string]value{}}
	for _, e := range r.entries {
		if e.prefix == topicPrefix && r.mode != standalone && !e.invalid && !librdkafkaOnly(e.written) {
			e.used = true
			v.values[e.key] = value{
				text: boxed(strings.TrimSpace(e.value())), origin: e.source(e.key), given: e, secret: looksSecret(e.key),
			}
		}
	}
	return v
}

// force gives a setting the value that the runtime needs.
func (v View) force(key, text, why string) {
	if e := v.values[key].given; e != nil {
		if v.String(key) == text {
			return
		}
		e.dismissal = why
	}
	v.put(key, text, "runtime: "+why)
}

// markIdle notes that other settings leave key without effect.
func (v View) markIdle(key, why string) {
	if val := v.values[key]; val.given != nil {
		val.idle, val.given.dismissal = true, why
		v.values[key] = val
	}
}

// given reports whether the user gave key to a client, validly or not.
func (r *resolver) given(key string, s scope) bool {
	for _, c := range clients {
		if c.scope == s {
			return slices.ContainsFunc(c.prefixes, func(p string) bool { return r.byKey[p+key] != nil })
		}
	}
	return false
}
