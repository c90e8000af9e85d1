// Command registry exchanges records with Confluent's Python client, over a stand-in for Schema
// Registry. It is the program behind "make registry", runs in the folder of its module, and needs Python.
//
// Each side must read what the other writes, and both must get the same schema id.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	venv := flag.String("venv", "../bin/.registry-venv", "keep Python's packages in this `folder`")
	flag.Parse()
	if err := run(*venv); err != nil {
		fmt.Fprintln(os.Stderr, "registry:", err)
		os.Exit(1)
	}
}

func run(venv string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	p, err := startPeer(ctx, venv)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	fmt.Println("confluent-kafka", p.Version)

	checks, failures := 0, 0
	check := func(name string, s setup, f func(setup) error) {
		checks++
		s.URL = fmt.Sprint(p.URL, "/", checks) // an empty registry
		if err := f(s); err != nil {
			failures++
			fmt.Printf("FAIL %s (context %q, normalize.schemas=%v): %v\n", name, s.Context, s.Normalize, err)
		}
	}
	for _, sample := range samples {
		for _, s := range []setup{{}, {Normalize: true}, {Context: ":.eu:"}} {
			check(sample.name+", Go first", s, func(s setup) error { return exchange(p, sample, s, true) })
			check(sample.name+", Python first", s, func(s setup) error { return exchange(p, sample, s, false) })
		}
		if sample.python.Kind == "PROTOBUF" {
			for _, s := range []setup{{}, {Normalize: true}} {
				check(sample.name+", beside its source", s, func(s setup) error { return besideSource(p, sample, s) })
			}
		}
	}
	if fmt.Printf("checks=%d failures=%d\n", checks, failures); failures > 0 {
		return errors.New("the clients do not agree")
	}
	return nil
}
