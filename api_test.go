package freshet_test

import (
	"bytes"
	"flag"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite api.txt")

var publicPackages = []string{"config", "globalstate", "producer", "serde", "serde/registry", "streams", "streams/debezium", "streams/debezium/avro", "streams/monitor", "streams/postgres", "streams/sketch", "testutil", "testutil/broker"}

func TestTheExportedAPIIsAsRecorded(t *testing.T) {
	var api []string
	for _, pkg := range publicPackages {
		names, err := filepath.Glob(pkg + "/*.go")
		require.NoError(t, err)
		for _, name := range names {
			if !strings.HasSuffix(name, "_test.go") {
				code, err := os.ReadFile(name)
				require.NoError(t, err)
				declarations, leaks := exported(t, name, string(code))
				assert.Empty(t, leaks, "%s exports what is internal", name)
				for _, declaration := range declarations {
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

// foreignTypes are the packages outside the standard library whose types the API may name.
var foreignTypes = []string{
	"github.com/google/uuid", "github.com/jackc/pgx/v5/pgxpool", "github.com/prometheus/client_golang/prometheus",
	"github.com/twmb/franz-go/pkg/sasl", "google.golang.org/protobuf/proto",
}

func TestTheLeakCheckFindsEachKind(t *testing.T) {
	const header = `package p; import ("time"; "github.com/freshet-go/freshet/internal/dataflow/task"; k "github.com/twmb/franz-go/pkg/kgo"); `
	for code, want := range map[string][]string{
		"type E = task.Error":                        {"task.Error"},
		"type S struct{ task.Box[int, int]; n own }": {"task.Box"},
		"func F(func() []*k.Record) {}":              {"k.Record"},
		"type Option func(*options)":                 {"options"},
		"func (S) M() (n map[string]own) { return }": {"own"},
		"const C = task.Limit":                       {"task.Limit"},
		"var Default = task.New()":                   {"the unstated type of Default"},
		"func F[t any](d time.Duration, v t) error":  nil,
	} {
		_, leaks := exported(t, "p.go", header+code)
		assert.Equal(t, want, leaks, code)
	}
}

// exported prints a file's exported declarations, one on a line, and lists what they name that
// users cannot, or should not have to, import.
func exported(t *testing.T, name, code string) (declarations, leaks []string) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, code, parser.SkipObjectResolution)
	require.NoError(t, err)
	hidden := hiddenImports(file)
	add := func(prefix string, node ast.Node) {
		var text bytes.Buffer
		require.NoError(t, printer.Fprint(&text, files, node))
		line := strings.NewReplacer("// contains filtered or unexported fields", "", "// contains filtered or unexported methods", "").Replace(text.String())
		declarations, leaks = append(declarations, prefix+squeeze(line)), append(leaks, leaksOf(node, hidden)...)
	}
	keepExports(file)
	for _, decl := range file.Decls {
		switch d := decl.(type) {
		case *ast.FuncDecl:
			if d.Body = nil; d.Recv == nil || receiverIsExported(d.Recv.List[0].Type) {
				add("", d)
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if value, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR {
					if value.Values = nil; value.Type == nil && !strings.HasPrefix(value.Names[0].Name, "Err") {
						leaks = append(leaks, "the unstated type of "+value.Names[0].Name)
					}
				}
				if d.Tok != token.IMPORT {
					add(d.Tok.String()+" ", spec)
				}
			}
		}
	}
	return declarations, leaks
}

// keepExports is ast.FileExports, but keeps the embedded generic types that it would drop.
func keepExports(file *ast.File) {
	var embedded []*ast.Field
	for node := range ast.Preorder(file) {
		if s, ok := node.(*ast.StructType); ok {
			for _, field := range s.Fields.List {
				base, _, generic := strings.Cut(types.ExprString(field.Type), "[")
				if field.Names == nil && generic {
					field.Names = []*ast.Ident{ast.NewIdent(base[strings.LastIndexAny(base, "*.")+1:])}
					embedded = append(embedded, field)
				}
			}
		}
	}
	ast.FileExports(file)
	for _, field := range embedded {
		field.Names = nil
	}
}

// hiddenImports names the file's imports that must not show in the API.
func hiddenImports(file *ast.File) (names []string) {
	for _, spec := range file.Imports {
		pkg := strings.Trim(spec.Path.Value, `"`)
		own, ours := strings.CutPrefix(pkg, "github.com/freshet-go/freshet/")
		if !strings.Contains(pkg, ".") || slices.Contains(foreignTypes, pkg) || ours && slices.Contains(publicPackages, own) {
			continue
		}
		if spec.Name != nil {
			pkg = spec.Name.Name
		}
		names = append(names, path.Base(regexp.MustCompile(`/v\d+$`).ReplaceAllString(pkg, "")))
	}
	return names
}

func leaksOf(declaration ast.Node, hidden []string) (leaks []string) {
	var parameters []string
	ast.Inspect(declaration, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.Field:
			for _, name := range n.Names {
				parameters = append(parameters, name.Name)
			}
		case *ast.SelectorExpr:
			if slices.Contains(hidden, types.ExprString(n.X)) {
				leaks = append(leaks, types.ExprString(n))
			}
			return false
		case *ast.Ident:
			if !n.IsExported() && types.Universe.Lookup(n.Name) == nil && !slices.Contains(parameters, n.Name) {
				leaks = append(leaks, n.Name)
			}
		}
		return true
	})
	return leaks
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
		"./streams":  {"kfake", "avro", "cobra", "opentelemetry", "internal/base/meter/prom"},
	} {
		deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		require.Contains(t, string(deps), "franz-go")
		for _, name := range unwanted {
			assert.False(t, bytes.Contains(deps, []byte(name)), "%s links %s", pkg, name)
		}
	}
}
