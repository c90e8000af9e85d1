// Command releasecheck shows that the last commit can be used from outside the checkout, and builds
// for every platform. It is the program behind "make release-check", and needs git.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

type check struct {
	name string
	run  func(ctx context.Context, dir string) error
}

func checks() []check {
	all := []check{{"go.mod", checkGoMod}, {"zip", useFromZip}, {"git", useFromGit}}
	for _, system := range []string{"linux", "darwin", "windows"} {
		for _, arch := range []string{"amd64", "arm64"} {
			all = append(all, check{system + "/" + arch, func(ctx context.Context, _ string) error {
				return shell{env: []string{"GOOS=" + system, "GOARCH=" + arch}}.runAll(ctx,
					[]string{"go", "build", "-trimpath", "./..."},
					[]string{"go", "build", "-C", "interop", "-trimpath", "./..."},
					[]string{"go", "build", "-C", "bench", "-trimpath", "./..."})
			}})
		}
	}
	return all
}

func main() {
	only := flag.String("only", "", "run the checks whose names match this `pattern`: go.mod, zip, git, or a platform such as windows/arm64")
	flag.Parse()
	if err := run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "release-check:", err)
		os.Exit(1)
	}
}

func run(only string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pattern, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	chosen := slices.DeleteFunc(checks(), func(c check) bool { return !pattern.MatchString(c.name) })
	if len(chosen) == 0 || flag.NArg() > 0 {
		return errors.New("it takes no arguments, and -only must match some check; see -help")
	}
	if changes, err := (shell{}).run(ctx, "git", "status", "--porcelain"); err != nil {
		return err
	} else if changes != "" {
		fmt.Println("The checkout has uncommitted changes, which the checks zip and git do not see.")
	}
	failures := 0
	for _, c := range chosen {
		fmt.Printf("%-14s ", c.name)
		start := time.Now()
		if err := c.runInScratch(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			failures++
			fmt.Println("FAILED:", err)
		} else {
			fmt.Println("ok in", time.Since(start).Round(time.Second))
		}
	}
	if fmt.Printf("checks=%d failures=%d\n", len(chosen), failures); failures > 0 {
		return errors.New("some checks failed")
	}
	return nil
}

func (c check) runInScratch(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "freshet-release-")
	if err != nil {
		return err
	}
	return errors.Join(c.run(ctx, dir), os.RemoveAll(dir))
}

// checkGoMod refuses the directives with which "go install" refuses a module.
func checkGoMod(ctx context.Context, _ string) error {
	text, err := shell{}.run(ctx, "go", "mod", "edit", "-json")
	if err != nil {
		return err
	}
	var mod struct{ Replace, Exclude []json.RawMessage }
	if err := json.Unmarshal([]byte(text), &mod); err != nil {
		return err
	}
	if len(mod.Replace)+len(mod.Exclude) > 0 {
		return errors.New("go.mod has a replace or exclude directive")
	}
	return nil
}

// shell runs programs without cgo, in a directory and with more environment.
type shell struct {
	dir string
	env []string
}

func (s shell) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(os.Environ(), []string{"CGO_ENABLED=0", "GOWORK=off"}, s.env)
	return cmd
}

// run returns the program's output, trimmed.
func (s shell) run(ctx context.Context, name string, args ...string) (string, error) {
	cmd := s.command(ctx, name, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// runAll runs commands until one fails.
func (s shell) runAll(ctx context.Context, commands ...[]string) error {
	for _, c := range commands {
		if _, err := s.run(ctx, c[0], c[1:]...); err != nil {
			return err
		}
	}
	return nil
}
