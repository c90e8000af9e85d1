// Command compile measures what a user waits for after each edit. It builds a program that uses every
// kind of operator against the last release and against today's code, then edits and rebuilds each
// in turn. It fails if today's rebuild takes more than a third of the release's CPU time.
package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"

	"github.com/freshet-go/freshet/interop/release"
)

const (
	library = "github.com/freshet-go/freshet"
	goal    = 1.0 / 3
	// marker is the text in the program that each edit changes.
	marker = "edit 0"
)

//go:embed testdata/program/main.go
var program []byte

func main() {
	runs := flag.Int("runs", 3, "the number of rebuilds of each, whose median is reported")
	checkout := flag.String("release", "", "a checkout of "+release.Commit+" to use, which saves compiling a new one")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx, *checkout, *runs)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "compile:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, checkout string, runs int) error {
	if runs < 1 {
		return fmt.Errorf("-runs is %d, but must be at least 1", runs)
	}
	root, err := release.Root(ctx)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "freshet-compile-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // At worst a temporary folder remains.
	if checkout == "" {
		checkout = filepath.Join(dir, "source")
		if err := release.Extract(ctx, root, release.Commit, checkout); err != nil {
			return err
		}
	}
	released, today := &project{name: release.Commit, library: checkout}, &project{name: "today", library: root}
	both := []*project{released, today}
	for _, p := range both {
		fmt.Println("building against", p.name)
		if err := p.create(ctx, filepath.Join(dir, p.name)); err != nil {
			return err
		}
		if _, err := p.rebuild(ctx); err != nil { // It fills the build cache.
			return err
		}
	}
	for range runs {
		for _, p := range both {
			c, err := p.rebuild(ctx)
			if err != nil {
				return err
			}
			p.costs = append(p.costs, c)
			fmt.Printf("  %-8s %s\n", p.name, c)
		}
	}
	ratio := today.median().cpu.Seconds() / released.median().cpu.Seconds()
	fmt.Printf("%s: %s\ntoday: %s\nratio=%.2f goal=%.2f\n", released.name, released.median(), today.median(), ratio, goal)
	if ratio > goal {
		return errors.New("the goal is missed")
	}
	return nil
}

// project is a user's module with the program, and one version of the library.
type project struct {
	name, library, dir string
	costs              []cost
}

// cost is that of the go command with all that it starts. The peak is its largest process's.
type cost struct {
	cpu    time.Duration
	peakMB int64
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f CPU-seconds, peak %d MB", c.cpu.Seconds(), c.peakMB)
}

// create makes the module, with the library's own requirements.
func (p *project) create(ctx context.Context, dir string) error {
	source, err := filepath.Abs(p.library)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	p.dir = dir
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(source, name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			return err
		}
	}
	_, err = p.run(ctx, "mod", "edit", "-module=example.com/shop", "-require="+library+"@v0.0.0", "-replace="+library+"="+source)
	return err
}

// edit writes the program with a change that no build cache has seen.
func (p *project) edit() error {
	edited := bytes.Replace(program, []byte(marker), fmt.Appendf(nil, "edit %d", time.Now().UnixNano()), 1)
	if bytes.Equal(edited, program) {
		return fmt.Errorf("the program has no %q to edit", marker)
	}
	return os.WriteFile(filepath.Join(p.dir, "main.go"), edited, 0o600)
}

// rebuild edits the program, and compiles and links it.
func (p *project) rebuild(ctx context.Context) (cost, error) {
	if err := p.edit(); err != nil {
		return cost{}, err
	}
	return p.run(ctx, "build")
}

func (p *project) run(ctx context.Context, args ...string) (cost, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = p.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return cost{}, fmt.Errorf("%s, against %s: %w: %s", cmd, p.name, err, out)
	}
	state := cmd.ProcessState
	return cost{state.UserTime() + state.SystemTime(), peakMiB(state)}, nil
}

func (p *project) median() cost {
	sorted := slices.SortedFunc(slices.Values(p.costs), func(a, b cost) int { return cmp.Compare(a.cpu, b.cpu) })
	return sorted[len(sorted)/2]
}
