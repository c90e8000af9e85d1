package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

// jvm runs all the Java apps.
type jvm struct {
	commands io.WriteCloser
	answers  chan struct{}
	exited   chan struct{}
}

// startJVM calls fail when the process ends, which any app's failure makes it do.
func startJVM(ctx context.Context, fail func(error)) (*jvm, error) {
	cmd := apache.JavaWith(ctx, append([]string{"--enable-native-access=ALL-UNNAMED"}, apache.QuickJVM...), "freshet.handover.Main")
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j := &jvm{commands: in, answers: make(chan struct{}, 1), exited: make(chan struct{})}
	go func() {
		defer close(j.exited)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if lines.Text() == "done" {
				j.answers <- struct{}{}
			} else {
				fmt.Fprintln(os.Stderr, "java:", lines.Text())
			}
		}
		fail(errors.Join(errors.New("the JVM has ended"), cmd.Wait()))
	}()
	return j, nil
}

// do sends a command, and waits until it has been carried out.
func (j *jvm) do(ctx context.Context, fields ...string) error {
	if _, err := fmt.Fprintln(j.commands, strings.Join(fields, "\t")); err != nil {
		return err
	}
	select {
	case <-j.answers:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (j *jvm) close() {
	_ = j.commands.Close() // That ends the process, if nothing else has.
	<-j.exited
}
