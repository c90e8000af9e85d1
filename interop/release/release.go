// Package release gives harnesses the source of an earlier release, from the repository's history.
package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Commit is the release that has format version 1, and no watermarks.
const Commit = "6c079aa"

// Root returns the library's folder. The working directory must be in one of the repository's modules.
func Root(ctx context.Context) (string, error) {
	return command(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/freshet-go/freshet")
}

// Extract writes the files of one of root's commits to a new folder.
func Extract(ctx context.Context, root, commit, to string) error {
	archive := to + ".tar"
	defer os.Remove(archive) //nolint:errcheck // It lies beside a temporary folder.
	if _, err := command(ctx, root, "git", "archive", "-o", archive, "--end-of-options", commit); err != nil {
		return fmt.Errorf("%w\nthe clone must have that commit in its history", err)
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	_, err := command(ctx, to, "tar", "-xf", archive)
	return err
}

// Overlay replaces a folder of an extracted commit with root's, so that both run the same program.
func Overlay(root, source, folder string) error {
	to := filepath.Join(source, folder)
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return os.CopyFS(to, os.DirFS(filepath.Join(root, folder)))
}

// Build compiles packages of the module in source into a folder.
func Build(ctx context.Context, source, to string, packages ...string) error {
	_, err := command(ctx, source, "go", append([]string{"build", "-buildvcs=false", "-o", to + string(filepath.Separator)}, packages...)...)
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
