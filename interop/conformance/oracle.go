package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

// answerTimeout is far more than a case takes on an overloaded machine.
const answerTimeout = 5 * time.Minute

// oracle is one JVM that runs all the cases, one at a time.
type oracle struct {
	topologies []string

	cmd      *exec.Cmd
	cases    io.WriteCloser
	answers  *json.Decoder
	stateDir string
}

func startOracle(ctx context.Context, disk bool) (_ *oracle, err error) {
	o, mode := new(oracle), "memory"
	if disk {
		mode = "disk"
	}
	if o.stateDir, err = scratchDir(); err != nil {
		return nil, err
	}
	flags := append([]string{"-Dlog4j2.level=OFF", "--enable-native-access=ALL-UNNAMED"}, apache.QuickJVM...)
	o.cmd = apache.JavaWith(ctx, flags, "freshet.conformance.Oracle", o.stateDir, mode)
	o.cmd.Stderr = os.Stderr
	var inErr error
	o.cases, inErr = o.cmd.StdinPipe()
	stdout, outErr := o.cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = o.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(o.stateDir))
	}
	o.answers = json.NewDecoder(stdout)
	if err := o.read(&o.topologies); err != nil {
		return nil, errors.Join(err, o.close())
	}
	return o, nil
}

// scratchDir prefers memory, since stores sync their files as they open and close.
func scratchDir() (string, error) {
	if dir, err := os.MkdirTemp("/dev/shm", "freshet-conformance-"); err == nil {
		return dir, nil
	}
	return os.MkdirTemp("", "freshet-conformance-")
}

func (o *oracle) run(c testCase) (r result, err error) {
	if err := json.NewEncoder(o.cases).Encode(c); err != nil {
		return r, fmt.Errorf("sending Java a case: %w", err)
	}
	err = o.read(&r)
	return r, err
}

func (o *oracle) read(into any) error {
	watchdog := time.AfterFunc(answerTimeout, func() { _ = o.cmd.Process.Kill() })
	err := o.answers.Decode(into)
	if !watchdog.Stop() {
		return fmt.Errorf("no answer from Java within %s", answerTimeout)
	} else if err != nil {
		return fmt.Errorf("reading Java's answer: %w", err)
	}
	return nil
}

func (o *oracle) close() error {
	return errors.Join(o.cases.Close(), o.cmd.Wait(), os.RemoveAll(o.stateDir))
}
