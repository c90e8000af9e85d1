package freshet_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// testOnly are the modules that the library may require although no user's program links them.
var testOnly = []string{
	"github.com/stretchr/testify", "github.com/twmb/franz-go/pkg/kadm", "go.uber.org/goleak", "pgregory.net/rapid",
	"google.golang.org/genproto", // see internal/releasecheck/genproto.go
}

type goMod struct {
	Require []struct {
		Path, Version string
		Indirect      bool
	}
	Replace, Exclude []json.RawMessage
}

func goOutput(t *testing.T, args ...string) []byte {
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return out
}

func readGoMod(t *testing.T, dir string) (mod goMod) {
	require.NoError(t, json.Unmarshal(goOutput(t, "mod", "edit", "-json", dir+"/go.mod"), &mod))
	require.NotEmpty(t, mod.Require)
	return mod
}

func TestTheLibraryRequiresOnlyWhatUsersLink(t *testing.T) {
	args := []string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}
	for _, pkg := range strings.Fields(string(goOutput(t, "list", "./..."))) {
		if strings.Contains(pkg, "/examples/") || !strings.Contains(pkg, "/internal/") {
			args = append(args, pkg)
		}
	}
	allowed := append(strings.Fields(string(goOutput(t, args...))), testOnly...)
	mod := readGoMod(t, ".")
	for _, required := range mod.Require {
		assert.True(t, required.Indirect || slices.Contains(allowed, required.Path),
			"no public package, tool or example links %s: move what needs it to interop or bench", required.Path)
	}
	assert.Empty(t, append(mod.Replace, mod.Exclude...), "go install refuses a module with such directives")
}

// The harnesses must judge the code that users get.
func TestTheHarnessesUseTheLibrarysVersions(t *testing.T) {
	versions := map[string]string{}
	for _, required := range readGoMod(t, ".").Require {
		versions[required.Path] = required.Version
	}
	for _, dir := range []string{"interop", "bench"} {
		for _, required := range readGoMod(t, dir).Require {
			if version, shared := versions[required.Path]; shared {
				assert.Equal(t, version, required.Version, "%s in %s/go.mod: give each module the same version, and run make tidy", required.Path, dir)
			}
		}
	}
}
