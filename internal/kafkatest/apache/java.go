package apache

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// QuickJVM are flags for a JVM that should start fast and stay small, at the cost
// of its peak speed.
var QuickJVM = []string{"-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xss512k", "-XX:-UsePerfData"}

// quickBroker is QuickJVM without the verifier, which takes much of a broker's start. The JVM warns of that.
var quickBroker = append(slices.Clip(QuickJVM), "-Xverify:none")

// Java returns a command that runs a class of the interop project or of the
// current Kafka release, such as one of its tools. It first runs Maven if jars or
// classes are missing or stale; a failure to do so is the command's Err, which
// Start and Run return. The process is killed when ctx ends and, on Linux, when
// this process does.
func Java(ctx context.Context, mainClass string, args ...string) *exec.Cmd {
	return JavaWith(ctx, nil, mainClass, args...)
}

// JavaWith is Java with flags for the JVM.
func JavaWith(ctx context.Context, jvmFlags []string, mainClass string, args ...string) *exec.Cmd {
	classpath, err := Classpath(ctx)
	cmd := java(ctx, classpath, jvmFlags, mainClass, args...)
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

// JavaIn is JavaWith for another Maven project, whose folder is relative to the repository's root.
func JavaIn(ctx context.Context, folder string, jvmFlags []string, mainClass string, args ...string) *exec.Cmd {
	interop, err := findProject()
	p := project(filepath.Join(string(interop), "..", folder))
	if err == nil {
		err = p.refresh(ctx, "classes", []string{"pom.xml", "src/main"}, func(ctx context.Context) error {
			return errors.Join(os.RemoveAll(p.target("dependency")), p.maven(ctx, "compile", "dependency:copy-dependencies"))
		})
	}
	cmd := java(ctx, p.target("classes")+string(os.PathListSeparator)+p.target("dependency/*"), jvmFlags, mainClass, args...)
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

// Classpath returns the interop project's classpath, running Maven if needed.
func Classpath(ctx context.Context) (string, error) {
	p, err := findProject()
	if err != nil {
		return "", err
	}
	jars, err := p.jars(ctx, Current)
	if err != nil {
		return "", err
	}
	classes, err := p.classes(ctx)
	return classes + string(os.PathListSeparator) + jars, err
}

func java(ctx context.Context, classpath string, jvmFlags []string, mainClass string, args ...string) *exec.Cmd {
	home, err := JDK()
	cmd := exec.CommandContext(ctx, filepath.Join(home, "bin", "java"),
		slices.Concat(jvmFlags, []string{"-cp", classpath, mainClass}, args)...)
	if err != nil {
		cmd.Err = err
	}
	dieWithParent(cmd)
	return cmd
}
