package freshet_test

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pages(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "interop/*/README.md"} {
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
	texts := pages(t)
	for name, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, name)
			if link[2] != "" {
				assert.Contains(t, anchors(texts[target]), link[2], "%s links to a heading of %s", name, target)
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^a-z0-9 _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}
