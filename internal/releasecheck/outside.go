package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	module = "github.com/freshet-go/freshet"
	// version names the last commit, in scratch directories only.
	version = "v0.0.1"
)

// useFromZip serves the last commit from a folder in the layout of a module proxy.
func useFromZip(ctx context.Context, dir string) error {
	proxy := filepath.Join(dir, "proxy")
	versions := filepath.Join(proxy, module, "@v")
	goMod, err := shell{}.command(ctx, "git", "show", "HEAD:go.mod").Output()
	if err = errors.Join(err, os.MkdirAll(versions, 0o700)); err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		"list":            []byte(version + "\n"),
		version + ".info": fmt.Appendf(nil, `{"Version":%q}`, version),
		version + ".mod":  goMod,
	} {
		if err := os.WriteFile(filepath.Join(versions, name), data, 0o600); err != nil {
			return err
		}
	}
	_, err = shell{}.run(ctx, "git", "-c", "core.autocrlf=false", "archive", "--prefix="+module+"@"+version+"/",
		"--output="+filepath.Join(versions, version+".zip"), "HEAD", ".", ":!bench", ":!interop") // A zip holds one module.
	if err != nil {
		return err
	}
	return use(ctx, dir, fileURL(proxy)+",", "GONOPROXY=none")
}

// useFromGit has git stand a local repository in for the module's address.
func useFromGit(ctx context.Context, dir string) error {
	checkout, err := os.Getwd()
	if err != nil {
		return err
	}
	repository := filepath.Join(dir, "freshet.git")
	err = shell{}.runAll(ctx,
		[]string{"git", "init", "--bare", "--initial-branch=main", repository},
		[]string{"git", "--git-dir=" + repository, "fetch", "--no-tags", "--update-shallow", checkout, "HEAD:refs/heads/main", "HEAD:refs/tags/" + version})
	if err != nil {
		return err
	}
	return use(ctx, dir, "", "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url."+fileURL(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
}

func fileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

// use installs the tool and an example, builds word count in a new module, and runs it against the tool.
// It has a module cache of its own, and takes dependencies from the user's, so it needs no network
// and leaves no made-up version behind.
func use(ctx context.Context, dir, proxies string, env ...string) error {
	cache, err := shell{}.run(ctx, "go", "env", "GOMODCACHE")
	if err == nil {
		_, err = shell{}.run(ctx, "go", "mod", "download")
	}
	if err != nil {
		return err
	}
	bin := filepath.Join(dir, "bin")
	outside := shell{dir: filepath.Join(dir, "wordcount"), env: append(env,
		"GOPROXY="+proxies+fileURL(filepath.Join(cache, "cache", "download")), "GOSUMDB=off",
		"GOMODCACHE="+filepath.Join(dir, "modules"), "GOBIN="+bin, "GOFLAGS=-modcacherw -trimpath -buildvcs=false")}
	if err := os.CopyFS(outside.dir, os.DirFS(filepath.Join("internal", "releasecheck", "wordcount"))); err != nil {
		return err
	}
	err = outside.runAll(ctx,
		[]string{"go", "install", module + "/cmd/freshet@" + version},
		[]string{"go", "install", module + "/examples/orders@" + version},
		[]string{"go", "mod", "init", "example.com/wordcount"},
		[]string{"go", "get", module + "@" + version},
		[]string{"go", "install", "-mod=mod", "."})
	if err != nil {
		return err
	}
	return countWords(ctx, outside, bin)
}

func countWords(ctx context.Context, outside shell, bin string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	broker := outside.command(ctx, filepath.Join(bin, "freshet"), "broker", "--listen", "127.0.0.1:0")
	out, err := broker.StdoutPipe()
	if err == nil {
		err = broker.Start()
	}
	if err != nil {
		return err
	}
	defer func() { cancel(); _ = broker.Wait() }()
	line, _ := bufio.NewReader(out).ReadString('\n')
	addr, listening := strings.CutPrefix(strings.TrimSpace(line), "Listening on ")
	if !listening {
		return fmt.Errorf("freshet broker printed %q, not its address", line)
	}
	got, err := outside.run(ctx, filepath.Join(bin, "wordcount"), addr, "to be or not to be")
	if want := "map[be:2 not:1 or:1 to:2]"; err == nil && got != want {
		return fmt.Errorf("word count printed %q, not %q", got, want)
	}
	return err
}
