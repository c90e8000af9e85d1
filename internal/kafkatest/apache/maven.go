package apache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// mavenTimeout allows for downloading every jar over a slow link.
const mavenTimeout = 20 * time.Minute

// project is the folder of a Maven project, mostly interop.
type project string

// findProject looks upwards from the working directory, then from this source file.
func findProject() (project, error) {
	cwd, _ := os.Getwd()
	_, source, _, _ := runtime.Caller(0)
	for _, dir := range []string{cwd, filepath.Dir(source)} {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "interop", "pom.xml")); err == nil {
				return project(filepath.Join(dir, "interop")), nil
			}
		}
	}
	return "", errors.New("cannot find interop/pom.xml: run this inside a clone of Freshet")
}

func (p project) target(name string) string { return filepath.Join(string(p), "target", name) }

// jars returns the classpath entry for a release's jars, fetching them if needed.
func (p project) jars(ctx context.Context, version string) (string, error) {
	var folder, profile string
	switch version {
	case Current:
		folder, profile = "lib", "current"
	case Previous:
		folder, profile = "lib-"+Previous, "previous"
	default:
		return "", fmt.Errorf("no Kafka version %q: choose %s or %s", version, Current, Previous)
	}
	err := p.refresh(ctx, folder, []string{"pom.xml"}, func(ctx context.Context) error {
		staging := folder + ".new"
		if err := os.RemoveAll(p.target(staging)); err != nil {
			return err
		}
		if err := p.maven(ctx, "dependency:copy-dependencies", "-P"+profile, "-Djars.folder="+staging); err != nil {
			return err
		}
		return replaceFiles(p.target(staging), p.target(folder))
	})
	return filepath.Join(p.target(folder), "*"), err
}

// classes returns the classpath entry for src/main, compiling it if needed.
func (p project) classes(ctx context.Context) (string, error) {
	err := p.refresh(ctx, "classes", []string{"pom.xml", "src/main"}, func(ctx context.Context) error {
		return errors.Join(p.maven(ctx, "compile"), os.MkdirAll(p.target("classes"), 0o755))
	})
	return p.target("classes"), err
}

// refresh calls build unless target/output was made from the inputs as they are
// now. Test packages run in parallel, so builds take a file lock.
func (p project) refresh(ctx context.Context, output string, inputs []string, build func(context.Context) error) error {
	digest, err := p.digest(inputs)
	if err != nil {
		return err
	}
	stamp := p.target(output + ".stamp")
	fresh := func() bool {
		recorded, _ := os.ReadFile(stamp) // no stamp, not fresh
		_, err := os.Stat(p.target(output))
		return err == nil && string(recorded) == digest
	}
	if fresh() {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, mavenTimeout)
	defer cancel()
	if err := os.MkdirAll(p.target(""), 0o755); err != nil {
		return err
	}
	lock := flock.New(p.target("maven.lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another process's Maven run (%s): %w", lock.Path(), err)
	}
	if fresh() {
		return nil
	}
	fmt.Fprintf(os.Stderr, "Running Maven for %s. The first run downloads jars.\n", p.target(output))
	if err := os.RemoveAll(stamp); err != nil {
		return err
	}
	if err := build(ctx); err != nil {
		return err
	}
	return os.WriteFile(stamp, []byte(digest), 0o644)
}

// digest hashes the names and contents of the files at or under inputs.
func (p project) digest(inputs []string) (string, error) {
	root, hash := os.DirFS(string(p)), sha256.New()
	for _, input := range inputs {
		err := fs.WalkDir(root, input, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(root, path)
			fmt.Fprintf(hash, "%s %d\n%s", path, len(content), content)
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func (p project) maven(ctx context.Context, args ...string) error {
	home, err := JDK()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "mvn", append([]string{"--batch-mode", "--quiet"}, args...)...)
	cmd.Dir = string(p)
	cmd.Env = append(os.Environ(), "JAVA_HOME="+home)
	dieWithParent(cmd)
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New("mvn is not on PATH: install Maven, which fetches Apache Kafka")
	}
	if err != nil {
		return fmt.Errorf("mvn %s: %w\n%s", strings.Join(args, " "), errors.Join(err, ctx.Err()), out)
	}
	return nil
}

// replaceFiles moves the files of from into to, and removes the others there. It
// goes file by file because a running JVM opens its jars lazily.
func replaceFiles(from, to string) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	old, err := os.ReadDir(to)
	if err != nil {
		return err
	}
	wanted, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	keep := make(map[string]bool)
	for _, f := range wanted {
		keep[f.Name()] = true
		if err := os.Rename(filepath.Join(from, f.Name()), filepath.Join(to, f.Name())); err != nil {
			return err
		}
	}
	for _, f := range old {
		if !keep[f.Name()] {
			if err := os.Remove(filepath.Join(to, f.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(from)
}
