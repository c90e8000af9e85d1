package testutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/streams"
)

// T is the part of *testing.T that [CheckUpgrade] uses.
type T interface {
	Helper()
	Errorf(format string, args ...any)
}

// CheckUpgrade fails the test for each hazard of replacing the topology that is described in a file,
// as [streams.Topology.CheckUpgrade] finds them. If there is no such file, it writes one and fails, so
// that a file that was never committed does not pass. To accept a change, delete the file. A file from a
// release that described no fields is written anew once it passes.
func CheckUpgrade(t T, topology *streams.Topology, path string, opts ...streams.Option) {
	t.Helper()
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = os.WriteFile(path, []byte(topology.Describe()), 0o644)
		}
		if err == nil {
			err = errors.New("it was missing, and now describes this topology: commit it, and run the test again")
		}
	}
	var hazards []streams.Hazard
	if err == nil {
		hazards, err = topology.CheckUpgrade(string(saved), opts...)
	}
	if err == nil && len(hazards) == 0 {
		addSchemas(path, string(saved), topology.Describe())
	}
	if err != nil {
		t.Errorf("%s: %v", path, err)
	}
	for _, h := range hazards {
		t.Errorf("%s", h)
	}
	if len(hazards) > 0 {
		t.Errorf("to accept these changes, delete %s and run the test again", path)
	}
}

// addSchemas replaces a description that has no schemas, and keeps its comments.
func addSchemas(path, saved, text string) {
	before, noBefore := upgrade.Parse(saved)
	after, noAfter := upgrade.Parse(text)
	if noBefore != nil || noAfter != nil || before.HasSchemas() || !after.HasSchemas() {
		return
	}
	_ = os.WriteFile(path, []byte(before.Comments+text), 0o644) // A read-only file still checks what it did.
}
