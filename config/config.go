// Package config holds settings under Kafka's names.
//
// [New] reads them from maps, .properties files and the environment, checks
// them all at once, and works out what each client of an app gets. A key
// without a prefix goes to every client that knows it. "producer.", "consumer."
// and "admin." win over that; "main.consumer.", "restore.consumer." and
// "global.consumer." win over "consumer."; "topic." configures internal topics.
//
// Every key that is accepted either has an effect or is named in
// [Config.Warnings]. docs/settings.md lists the keys.
package config

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
)

// A Config is a validated, immutable set of settings. Printing or logging one
// hides its secrets.
type Config struct {
	views    map[scope]View
	topic    View
	warnings []string
}

// New returns the settings of a Streams app. Later sources win. The error
// lists every problem, one on a line.
func New(sources ...Source) (*Config, error) { return build(app, sources) }

// NewProducer returns the settings of a standalone producer, whose defaults
// differ from an app's. Only [Config.Producer] and [Config.Registry] are filled.
func NewProducer(sources ...Source) (*Config, error) { return build(standalone, sources) }

// NewReader is like [New], but application.id is optional. It suits global
// state without a topology, and tools.
func NewReader(sources ...Source) (*Config, error) { return build(reader, sources) }

// Streams returns the settings of the runtime itself, which ignores prefixed keys.
func (c *Config) Streams() View { return c.views[streams] }

// Producer returns the producer's settings.
func (c *Config) Producer() View { return c.views[producer] }

// MainConsumer returns the settings for reading input topics and for group membership.
func (c *Config) MainConsumer() View { return c.views[mainConsumer] }

// RestoreConsumer returns the settings for reading changelogs.
func (c *Config) RestoreConsumer() View { return c.views[restoreConsumer] }

// GlobalConsumer returns the settings for reading global topics.
func (c *Config) GlobalConsumer() View { return c.views[globalConsumer] }

// Admin returns the settings for managing topics.
func (c *Config) Admin() View { return c.views[admin] }

// Registry returns the Schema Registry client's settings. Whatever
// basic.auth.credentials.source says, the credentials that it selects are in
// [BasicAuthUserInfo].
func (c *Config) Registry() View { return c.views[registry] }

// Topic returns the "topic." settings without their prefix, in a new map.
func (c *Config) Topic() map[string]string {
	settings := make(map[string]string, len(c.topic.values))
	for key := range c.topic.values {
		settings[key] = c.topic.String(key)
	}
	return settings
}

// Warnings names the settings that are unknown, have no effect or are risky.
func (c *Config) Warnings() []string { return slices.Clone(c.warnings) }

// A Setting is an effective value, with secrets hidden, and where it came from.
type Setting struct {
	Value  string `json:"value"`
	Origin string `json:"origin"`
}

// Explain returns the effective settings by client and key. The clients are
// "streams", "producer", "main.consumer", "restore.consumer", "global.consumer"
// and "admin", and also "registry" and "topic" if any of their keys is set. A
// standalone producer has only "producer" and perhaps "registry".
func (c *Config) Explain() map[string]map[string]Setting {
	all := map[string]map[string]Setting{}
	for name, v := range c.shownViews() {
		all[name] = v.explain()
	}
	return all
}

// Format prints the settings without their secrets.
func (c Config) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, c.LogValue()) }

// LogValue logs the settings without their secrets.
func (c Config) LogValue() slog.Value {
	views := c.shownViews()
	var attrs []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(views)) {
		attrs = append(attrs, slog.Attr{Key: name, Value: views[name].LogValue()})
	}
	return slog.GroupValue(attrs...)
}

func (c Config) shownViews() map[string]View {
	views := map[string]View{}
	for _, cl := range clients {
		if v := c.views[cl.scope]; slices.ContainsFunc(slices.Collect(maps.Keys(v.values)), v.IsSet) {
			views[cl.name] = v
		}
	}
	if len(c.topic.values) > 0 {
		views["topic"] = c.topic
	}
	return views
}

// A report gathers findings, each once, however many clients they concern.
type report struct {
	errors, warnings []string
}

func (r *report) errorf(format string, args ...any) {
	r.errors = appendNew(r.errors, fmt.Sprintf(format, args...))
}

func (r *report) warnf(format string, args ...any) {
	r.warnings = appendNew(r.warnings, fmt.Sprintf(format, args...))
}

// maxFindings bounds the output for a file that is not a settings file at all.
const maxFindings = 200

func appendNew(list []string, s string) []string {
	switch {
	case len(list) > maxFindings || slices.Contains(list, s):
		return list
	case len(list) == maxFindings:
		return append(list, "and more")
	}
	return append(list, s)
}

func (r *report) err() error {
	if len(r.errors) == 0 {
		return nil
	}
	message := "invalid settings:"
	for _, e := range r.errors {
		message += "\n  " + e
	}
	return errors.New(message)
}
