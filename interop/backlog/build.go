package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// build is a folder with the examples' binaries.
type build string

// build compiles the working tree, and the release if some run needs it.
func (h *harness) build(ctx context.Context) error {
	h.today, h.old = build(filepath.Join(h.dir, "new")), build(filepath.Join(h.dir, "old"))
	module, err := command(ctx, "", "go", "env", "GOMOD")
	if err != nil {
		return err
	}
	root := filepath.Dir(module)
	h.logf("building the working tree")
	if err := compile(ctx, root, h.today); err != nil || (!h.upgrade && !h.released) {
		return err
	}
	h.logf("building %s", h.release)
	archive, source := filepath.Join(h.dir, "release.tar"), filepath.Join(h.dir, "release")
	if _, err := command(ctx, root, "git", "archive", "-o", archive, "--end-of-options", h.release); err != nil {
		return fmt.Errorf("%w\nthe clone must have that commit in its history", err)
	}
	if err := os.Mkdir(source, 0o700); err != nil {
		return err
	}
	if _, err := command(ctx, source, "tar", "-xf", archive); err != nil {
		return err
	}
	return compile(ctx, source, h.old)
}

func compile(ctx context.Context, source string, to build) error {
	_, err := command(ctx, source, "go", "build", "-buildvcs=false", "-o", string(to)+"/", "./examples/"+orders.name, "./examples/"+fraud.name)
	return err
}

func command(ctx context.Context, dir, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
