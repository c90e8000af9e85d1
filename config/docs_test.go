package config

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/settings.md")

func TestSettingsPageIsCurrent(t *testing.T) {
	const (
		path   = "../docs/settings.md"
		marker = "<!-- The rest is generated from config/table.go: go test ./config -run SettingsPage -update -->\n"
	)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	written, generated, found := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), marker)
	require.True(t, found, "the page has lost its marker")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(written+marker+reference()), 0o600))
		return
	}
	require.Equal(t, reference(), generated, "run go test ./config -run SettingsPage -update")
}

func reference() string {
	var b strings.Builder
	code := func(words string) string {
		if words == "" {
			return ""
		}
		return "`" + strings.Join(strings.Fields(words), "`, `") + "`"
	}
	row := func(cells ...string) { fmt.Fprintf(&b, "| %s |\n", strings.Join(cells, " | ")) }
	heading := func(title string, columns ...string) {
		fmt.Fprintf(&b, "\n## %s\n\n", title)
		row(columns...)
		row(slices.Repeat([]string{"---"}, len(columns))...)
	}
	readers := map[scope]string{
		consumers | admin:           "Consumers and admin",
		streams | consumers | admin: "Not the producer", mainConsumer: "Main consumer only",
	}
	for _, s := range table {
		heading(s.title, "Key", "Default", "Values", "Meaning")
		for _, d := range s.definitions {
			allowed, doc := d.kind.allowed, d.doc
			if d.kind.secret {
				allowed = "secret"
			}
			if who, ok := readers[d.scope]; ok {
				doc += " " + who + "."
			}
			row(code(d.key), code(d.fallback), allowed, doc)
		}
	}
	heading("Other spellings", "Java's older or librdkafka's key", "Read as")
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		row(code(alias), code(aliases[alias]))
	}
	heading("Keys that warn and have no effect", "Keys", "Why")
	for _, g := range noEffect {
		row(code(g.keys), g.why)
	}
	heading("Security keys that are refused", "Keys", "What to do")
	for _, g := range unsupported {
		row(code(g.keys), g.why)
	}
	return b.String()
}

func TestTableIsConsistent(t *testing.T) {
	seen := map[string]scope{}
	for _, d := range definitions {
		require.Zero(t, seen[d.key]&d.scope, "%s is defined twice", d.key)
		seen[d.key] |= d.scope
		require.Empty(t, reason(noEffect, d.key)+reason(unsupported, d.key), d.key)
		if d.fallback != "" {
			canonical, ok := d.kind.parse(d.fallback)
			require.True(t, ok, d.key)
			require.Equal(t, d.fallback, canonical)
		}
	}
	for _, key := range aliases {
		require.True(t, seen[key] != 0 || handlers[key] != "", key)
	}
}
