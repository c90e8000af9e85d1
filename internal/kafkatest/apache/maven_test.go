package apache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}

func TestBuildsRunOnceForEachChange(t *testing.T) {
	dir := t.TempDir()
	p := project(dir)
	var builds atomic.Int32
	var failure error
	refresh := func() error {
		return p.refresh(t.Context(), "classes", []string{"pom.xml", "src"}, func(context.Context) error {
			builds.Add(1)
			return errors.Join(failure, os.MkdirAll(p.target("classes"), 0o755))
		})
	}
	write(t, filepath.Join(dir, "pom.xml"), "1")
	source := filepath.Join(dir, "src", "A.java")
	for i, change := range []func(){
		func() {},
		func() { write(t, source, "1") },
		func() { write(t, source, "2") },
		func() { require.NoError(t, os.Remove(source)) },
		func() { require.NoError(t, os.Remove(p.target("classes"))) },
	} {
		change()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { assert.NoError(t, refresh()) })
		}
		wg.Wait()
		assert.EqualValues(t, i+1, builds.Load())
	}

	write(t, source, "broken")
	failure = errors.New("does not compile")
	assert.ErrorIs(t, refresh(), failure)
	assert.ErrorIs(t, refresh(), failure)
}

func TestNewestJDKWins(t *testing.T) {
	jdk := func(version string, compiler bool) string {
		home := t.TempDir()
		write(t, filepath.Join(home, "release"), "IMPLEMENTOR=\"x\"\nJAVA_VERSION=\""+version+"\"\n")
		if compiler {
			write(t, filepath.Join(home, "bin", map[bool]string{false: "javac", true: "javac.exe"}[runtime.GOOS == "windows"]), "")
		}
		return home
	}
	newest := jdk("21", true)
	assert.Equal(t, newest, newestJDK([]string{jdk("17.0.2", true), newest, jdk("25.0.1", false), t.TempDir()}))
	assert.Empty(t, newestJDK([]string{jdk("1.8.0", true), jdk("11.0.2", true)}))
}

func TestVersionsMatchThePOM(t *testing.T) {
	p, err := findProject()
	require.NoError(t, err)
	pom, err := os.ReadFile(filepath.Join(string(p), "pom.xml"))
	require.NoError(t, err)
	for _, version := range []string{Current, Previous} {
		assert.Contains(t, string(pom), "<kafka.version>"+version+"<")
	}
}
