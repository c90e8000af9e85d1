package apache

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
)

const minJava = 17

var javaVersion = regexp.MustCompile(`(?m)^JAVA_VERSION="(\d+)`)

// JDK returns the home of the JDK in use: FRESHET_JAVA_HOME, or else the newest
// one installed, so that comparisons give Java its best.
func JDK() (string, error) { return findJDK() }

var findJDK = sync.OnceValues(func() (string, error) {
	if home := os.Getenv("FRESHET_JAVA_HOME"); home != "" {
		if newestJDK([]string{home}) == "" {
			return "", fmt.Errorf("FRESHET_JAVA_HOME=%s is not a JDK of version %d or later", home, minJava)
		}
		return home, nil
	}
	homes := []string{os.Getenv("JAVA_HOME")}
	if javac, err := exec.LookPath("javac"); err == nil {
		if javac, err = filepath.EvalSymlinks(javac); err == nil {
			homes = append(homes, filepath.Dir(filepath.Dir(javac)))
		}
	}
	for _, pattern := range []string{
		"/usr/lib/jvm/*",
		"/Library/Java/JavaVirtualMachines/*/Contents/Home",
		"/opt/homebrew/opt/openjdk*/libexec/openjdk.jdk/Contents/Home",
	} {
		found, _ := filepath.Glob(pattern) // the patterns are valid
		homes = append(homes, found...)
	}
	if home := newestJDK(homes); home != "" {
		return home, nil
	}
	return "", fmt.Errorf("no JDK of version %d or later was found: install one, or set FRESHET_JAVA_HOME", minJava)
})

// newestJDK returns the newest of homes that has a compiler and is recent enough, or "".
func newestJDK(homes []string) (best string) {
	newest := minJava - 1
	for _, home := range homes {
		release, _ := os.ReadFile(filepath.Join(home, "release")) // no file, no match
		match := javaVersion.FindSubmatch(release)
		if match == nil {
			continue
		}
		if _, err := exec.LookPath(filepath.Join(home, "bin", "javac")); err != nil {
			continue
		}
		if major, _ := strconv.Atoi(string(match[1])); major > newest {
			best, newest = home, major
		}
	}
	return best
}
