package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/interop/release"
)

// maxFunctions is about a tenth above today's number. If a change needs more, make its generic code
// thinner, as CONTRIBUTING.md says, or show with `make compile-time` that the goal still holds.
const maxFunctions = 3500

// The number of functions that the compiler makes for the user's package stands in for its time.
func TestAProgramCompilesLittleOfTheLibrary(t *testing.T) {
	root, err := release.Root(t.Context())
	require.NoError(t, err)
	p, report := &project{name: "today", library: root}, filepath.Join(t.TempDir(), "report")
	require.NoError(t, p.create(t.Context(), filepath.Join(t.TempDir(), "shop")))
	require.NoError(t, p.edit())
	_, err = p.run(t.Context(), "list", "-export", "-gcflags=-bench="+report) // It compiles, and does not link.
	require.NoError(t, err)

	text, err := os.ReadFile(report)
	require.NoError(t, err)
	match := regexp.MustCompile(`(\d+) funcs\s`).FindSubmatch(text)
	require.NotNil(t, match, "the compiler's report has no count of functions:\n%s", text)
	functions, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	t.Log("functions:", functions)
	require.LessOrEqual(t, functions, maxFunctions)
}
