package conn_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The clients and the storage layer share one way to do each of these.
func TestPlumbingExistsOnce(t *testing.T) {
	repository := os.DirFS("../../..")
	for pattern, want := range map[string][]string{
		`MetadataRequest\b`:            {"internal/kafka/conn/metadata.go"},
		`kgo\.NewClient\(`:             {"internal/kafka/conn/client.go"},
		`cenkalti/backoff`:             {"internal/base/retry/retry.go"},
		`\.Add\(fetch\.Subscription\{`: {"internal/storage/replay/worker.go"},
	} {
		var found []string
		matcher := regexp.MustCompile(pattern)
		for _, root := range []string{"globalstate", "producer", "internal/base", "internal/kafka", "internal/storage"} {
			require.NoError(t, fs.WalkDir(repository, root, func(path string, _ fs.DirEntry, err error) error {
				if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
					return err
				}
				source, err := fs.ReadFile(repository, path)
				if matcher.Match(source) {
					found = append(found, path)
				}
				return err
			}))
		}
		assert.Equal(t, want, found, pattern)
	}
}
