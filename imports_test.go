package freshet_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const modulePrefix = "github.com/freshet-go/freshet/"

// Harnesses and examples may import anything, and the product none of them.
var harness = regexp.MustCompile(`^(examples|internal/(determinism|formats|kafkatest|racetest|releasecheck|simulation))(/|$)`)

// placeOf returns the position of a package in the list, or failing that of its nearest parent.
func placeOf(order []string, pkg string) int {
	for {
		i, parent := slices.Index(order, pkg), strings.LastIndex(pkg, "/")
		if i >= 0 || parent < 0 {
			return i
		}
		pkg = pkg[:parent]
	}
}

func TestImportsPointDownTheArchitecturesTable(t *testing.T) {
	var order []string
	_, table, _ := strings.Cut(pages(t)["docs/architecture.md"], "## Packages")
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*)").FindAllStringSubmatch(table, -1) {
		order = append(order, strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(row[1]))...)
	}
	for _, pkg := range order {
		assert.DirExists(t, pkg)
	}
	list, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	require.NoError(t, err)
	require.Contains(t, string(list), " "+modulePrefix)
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		pkg, belowRoot := strings.CutPrefix(fields[0], modulePrefix)
		if !belowRoot || harness.MatchString(pkg) {
			continue
		}
		place := placeOf(order, pkg)
		assert.GreaterOrEqual(t, place, 0, "add %s to the table in docs/architecture.md", pkg)
		for _, imported := range fields[1:] {
			if imported, ours := strings.CutPrefix(imported, modulePrefix); ours {
				assert.GreaterOrEqual(t, placeOf(order, imported), max(place, 0), "%s imports %s, which does not come after it", pkg, imported)
			}
		}
	}
}

func TestOnlyTheirUsersLinkPgxAvroAndSketches(t *testing.T) {
	linkers := map[string][]string{}
	for line := range strings.Lines(string(goOutput(t, "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./..."))) {
		fields := strings.Fields(line)
		if pkg := strings.TrimPrefix(fields[0], modulePrefix); slices.Contains(publicPackages, pkg) {
			for _, dep := range fields[1:] {
				linkers[dep] = append(linkers[dep], pkg)
			}
		}
	}
	assert.Equal(t, []string{"streams/sketch"}, linkers["github.com/axiomhq/hyperloglog"])
	assert.Equal(t, []string{"streams/sketch"}, linkers["github.com/DataDog/sketches-go/ddsketch"])
	assert.Equal(t, []string{"streams/postgres"}, linkers["github.com/jackc/pgx/v5/pgconn"])
	assert.Equal(t, []string{"serde/registry", "streams/debezium/avro"}, linkers["github.com/twmb/avro"])
}
