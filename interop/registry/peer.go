package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/freshet-go/freshet/serde"
)

// ask is a line of JSON to peer.py. Do is "write", "read", or "register" for the source of trip.proto.
type ask struct {
	Do string
	setup
	// Kind is the registry's name for the format. For Protobuf, Schema is the message's name.
	Kind, Schema string
	References   map[string]string
	Value        json.RawMessage
	Data         []byte
	InHeader     bool
}

// setup is what both clients are told.
type setup struct {
	URL, Context, Topic string
	Normalize           bool
}

// answer is a line from peer.py. The first has the stand-in's URL and the client's version.
type answer struct {
	URL, Version, Error string
	ID                  uint32
	Value               json.RawMessage
	Data                []byte
	Headers             []serde.Header
}

// peer is Python, which runs Confluent's client and the stand-in.
type peer struct {
	answer
	cmd     *exec.Cmd
	asks    io.WriteCloser
	answers *json.Decoder
}

// startPeer first makes or updates the virtual environment.
func startPeer(ctx context.Context, venv string) (*peer, error) {
	python := filepath.Join(venv, "bin", "python")
	steps := [][]string{{"python3", "-m", "venv", venv}, {python, "-m", "pip", "install", "-q", "--no-compile", "-r", "registry/requirements.txt"}}
	if _, err := os.Stat(python); err == nil {
		steps = steps[1:]
	}
	for _, step := range steps {
		if out, err := exec.CommandContext(ctx, step[0], step[1:]...).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%q, which needs Python 3.10 or later with venv: %w\n%s", step, err, out)
		}
	}
	p := &peer{cmd: exec.CommandContext(ctx, python, "-B", "registry/peer.py")}
	p.cmd.Stderr = os.Stderr
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.asks, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.answers = json.NewDecoder(out)
	if err := p.answers.Decode(&p.answer); err != nil {
		return nil, errors.Join(fmt.Errorf("peer.py did not start: %w", err), p.close())
	}
	return p, nil
}

func (p *peer) do(a ask) (got answer, err error) {
	if err = json.NewEncoder(p.asks).Encode(a); err == nil {
		err = p.answers.Decode(&got)
	}
	if err == nil && got.Error != "" {
		err = errors.New(got.Error)
	}
	if err != nil {
		err = fmt.Errorf("%s in Python: %w", a.Do, err)
	}
	return got, err
}

func (p *peer) close() error { return errors.Join(p.asks.Close(), p.cmd.Wait()) }
