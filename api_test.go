package freshet_test

import (
	"bytes"
	"flag"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite api.txt")

var publicPackages = []string{"config", "globalstate", "producer", "serde", "serde/registry", "streams", "streams/monitor", "testutil", "testutil/broker"}

func TestTheExportedAPIIsAsRecorded(t *testing.T) {
	var api []string
	for _, pkg := range publicPackages {
		names, err := filepath.Glob(pkg + "/*.go")
		require.NoError(t, err)
		for _, name := range names {
			if !strings.HasSuffix(name, "_test.go") {
				for _, declaration := range exported(t, name) {
					api = append(api, pkg+": "+declaration)
				}
			}
		}
	}
	slices.Sort(api)
	if *update {
		require.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(api, "\n")+"\n"), 0o600))
	}
	recorded, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	assert.Equal(t, strings.Split(strings.TrimSpace(string(recorded)), "\n"), api, "if the change is meant, run: go test . -update")
}

// exported prints a file's exported declarations, one on a line.
func exported(t *testing.T, name string) (declarations []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, nil, 0)
	require.NoError(t, err)
	add := func(prefix string, node ast.Node) {
		var text bytes.Buffer
		require.NoError(t, printer.Fprint(&text, files, node))
		line := strings.NewReplacer("// contains filtered or unexported fields", "", "// contains filtered or unexported methods", "").Replace(text.String())
		declarations = append(declarations, prefix+squeeze(line))
	}
	ast.FileExports(file)
	for _, decl := range file.Decls {
		switch d := decl.(type) {
		case *ast.FuncDecl:
			if d.Body = nil; d.Recv == nil || receiverIsExported(d.Recv.List[0].Type) {
				add("", d)
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if value, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR {
					value.Values = nil
				}
				if d.Tok != token.IMPORT {
					add(d.Tok.String()+" ", spec)
				}
			}
		}
	}
	return declarations
}

func receiverIsExported(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}

func TestAProgramLinksOnlyWhatItUses(t *testing.T) {
	for pkg, unwanted := range map[string][]string{
		"./producer": {"cockroachdb/pebble", "kfake"},
		"./streams":  {"kfake", "avro", "cobra", "opentelemetry", "internal/meter/prom"},
	} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		require.Contains(t, string(deps), "franz-go")
		for _, name := range unwanted {
			assert.False(t, bytes.Contains(deps, []byte(name)), "%s links %s", pkg, name)
		}
	}
}
