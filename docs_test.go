package freshet_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		names, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names)
		for _, name := range names {
			text, err := os.ReadFile(name)
			require.NoError(t, err)
			texts[filepath.ToSlash(name)] = string(text)
		}
	}
	return texts
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// Each paragraph of Go in the docs must be in a file that is compiled.
func TestCodeInTheDocsIsCompiled(t *testing.T) {
	var compiled strings.Builder
	require.NoError(t, filepath.WalkDir(".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			if err == nil && d.IsDir() && (d.Name() == "bin" || d.Name() == "testdata" || d.Name() == ".git") {
				return fs.SkipDir
			}
			return err
		}
		code, err := os.ReadFile(path)
		compiled.WriteString(squeeze(string(code)))
		return err
	}))
	for name, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindAllStringSubmatch(text, -1) {
			for paragraph := range strings.SplitSeq(block[1], "\n\n") {
				assert.True(t, strings.Contains(compiled.String(), squeeze(paragraph)), "%s has code that no Go file has:\n%s", name, paragraph)
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for name, text := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(?:#[^)]*)?\)`).FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(name), link[1]))
			assert.NoError(t, err, name)
		}
	}
}
