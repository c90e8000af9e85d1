package twins

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

// JVM runs Java apps.
type JVM struct {
	// Process may be paused. End it with Kill.
	Process *os.Process

	commands io.Writer
	answers  chan struct{}
	exited   chan struct{}
	doomed   atomic.Bool
}

// StartJVM calls fail if the process ends by itself, which any app's failure makes it do.
func StartJVM(ctx context.Context, log io.Writer, fail func(error)) (*JVM, error) {
	cmd := apache.JavaWith(ctx, append([]string{"--enable-native-access=ALL-UNNAMED"}, apache.QuickJVM...), "freshet.handover.Main")
	cmd.Stderr = log
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	j := &JVM{Process: cmd.Process, commands: in, answers: make(chan struct{}, 1), exited: make(chan struct{})}
	go func() {
		defer close(j.exited)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if lines.Text() == "done" {
				j.answers <- struct{}{}
			} else {
				fmt.Fprintln(log, "java:", lines.Text())
			}
		}
		if err := cmd.Wait(); !j.doomed.Load() {
			fail(errors.Join(errors.New("the JVM has ended"), err))
		}
	}()
	return j, nil
}

// Start starts the Java side of t under exactly-once. Its topics are as for [Topology.Add], and each
// setting is key=value.
func (j *JVM) Start(ctx context.Context, t Topology, prefix, out string, settings ...string) error {
	return j.do(ctx, slices.Concat([]string{
		"start", t.Name, prefix, out, "processing.guarantee=exactly_once_v2", "commit.interval.ms=1000", "poll.ms=500",
		// By default Java looks for closed windows once a second, so the last could be missed.
		"__emit.interval.ms.kstreams.outer.join.spurious.results.fix__=0", "__emit.interval.ms.kstreams.windowed.aggregation__=0",
	}, t.Java, settings)...)
}

// Stop has the app with that application.id commit and leave its group.
func (j *JVM) Stop(ctx context.Context, id string) error { return j.do(ctx, "stop", id) }

// do sends a command, and waits until it has been carried out.
func (j *JVM) do(ctx context.Context, fields ...string) error {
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

// Kill ends the process as a crash would.
func (j *JVM) Kill() {
	j.doomed.Store(true)
	_ = j.Process.Kill() // It may have ended.
	<-j.exited
}
