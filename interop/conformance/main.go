// Command conformance gives the same random inputs to topologies that are written twice, in Go and
// in Java Kafka Streams, and compares every topic that they write. Where Java is wrong, named rules
// derive the right answer from its own. It shrinks a mismatch to a small input, prints that, and
// exits with 1.
//
// It needs a JDK and Maven. Its tests need neither: they check Freshet against answers that Java
// gave earlier, which this command records again:
//
//	go run -C interop ./conformance -seed 2 -cases 6 -record conformance/testdata/java.jsonl.gz
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path"
	"slices"
	"strconv"
	"strings"
)

var errMismatch = errors.New("mismatch")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if errors.Is(err, errMismatch) {
		os.Exit(1)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context) (err error) {
	s := suite{out: os.Stdout}
	flag.StringVar(&s.seed, "seed", strconv.Itoa(rand.N(1_000_000)), "any text; the same seed gives the same cases")
	flag.IntVar(&s.cases, "cases", 200, "cases for each topology")
	flag.BoolVar(&s.disk, "disk", false, "keep all stores on disk, on both sides, which is much slower")
	only := flag.String("only", "*", "names of topologies, with * as a wildcard, separated by commas")
	recordTo := flag.String("record", "", "save the cases with Java's answers to this `file`")
	flag.Parse()
	if s.cases < 1 || flag.NArg() > 0 {
		return errors.New("usage: conformance [-seed s] [-cases n] [-only names] [-disk] [-record file], with n at least 1")
	}
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	java, err := startOracle(ctx, s.disk)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, java.close()) }()
	if ours := names(chosen); *only == "*" && !slices.Equal(ours, java.topologies) {
		return fmt.Errorf("the two sides have different topologies:\nGo:   %v\nJava: %v", ours, java.topologies)
	}
	s.judge = java.run
	if *recordTo != "" {
		return record(*recordTo, s, chosen)
	}
	return s.check(chosen)
}

func choose(patterns string) ([]topology, error) {
	all := topologies()
	var chosen []topology
	for pattern := range strings.SplitSeq(patterns, ",") {
		matches := func(t topology) bool { ok, _ := path.Match(pattern, t.name); return ok }
		for _, t := range all {
			if matches(t) && !slices.Contains(names(chosen), t.name) {
				chosen = append(chosen, t)
			}
		}
		if !slices.ContainsFunc(all, matches) {
			return nil, fmt.Errorf("no topology matches %q; there are: %s", pattern, strings.Join(names(all), " "))
		}
	}
	return chosen, nil
}

// suite is one run of the comparison.
type suite struct {
	seed  string
	cases int
	disk  bool
	// judge gives Java's answer.
	judge func(testCase) (result, error)
	out   io.Writer
}

// check runs every case, and reports the first mismatch of each topology.
func (s suite) check(chosen []topology) error {
	fmt.Fprintf(s.out, "seed=%s\n", s.seed)
	mismatches, changed := 0, tally{}
	for _, t := range chosen {
		records, failed := 0, 0
		var first testCase
		for i := range s.cases {
			c := generate(t, s.seed, i)
			java, freshet, err := s.try(t, c)
			if err != nil {
				return err
			}
			diff, fired := t.verdict(c, java, freshet)
			changed.add(t.rules, fired)
			if records += java.count(); diff != "" {
				if failed++; failed == 1 {
					first = c
				}
			}
		}
		fmt.Fprintf(s.out, "%-28s %7d records %4d mismatches\n", t.name, records, failed)
		if mismatches += failed; failed > 0 {
			if err := s.report(t, first); err != nil {
				return err
			}
		}
	}
	changed.print(s.out)
	fmt.Fprintf(s.out, "topologies=%d cases=%d mismatches=%d\n", len(chosen), len(chosen)*s.cases, mismatches)
	if mismatches > 0 {
		return errMismatch
	}
	return nil
}

// ask returns all that Java has to say about a case.
func (s suite) ask(t topology, c testCase) (result, error) {
	java, err := s.judge(c)
	if err != nil || !t.tuned {
		return java, err
	}
	c.Stock = true
	stock, err := s.judge(c)
	java.Stock = &stock
	return java, err
}

// try runs a case on both sides at once.
func (s suite) try(t topology, c testCase) (java, freshet result, err error) {
	judged := make(chan error, 1)
	go func() {
		var err error
		java, err = s.ask(t, c)
		judged <- err
	}()
	freshet, err = runFreshet(t, c, s.disk)
	if err = errors.Join(err, <-judged); err != nil {
		err = fmt.Errorf("%s: %w", t.name, err)
	}
	return java, freshet, err
}

func (s suite) report(t topology, c testCase) (err error) {
	differences := func(c testCase) (diff string) {
		if err != nil || !t.admits(c) {
			return ""
		}
		var java, freshet result
		if java, freshet, err = s.try(t, c); err == nil {
			diff, _ = t.verdict(c, java, freshet)
		}
		return diff
	}
	small := shrink(c, func(c testCase) bool { return differences(c) != "" })
	diff := differences(small)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "\nMISMATCH in %s, shrunk from %d inputs to %d (make it again with -seed %q -only %s)\n%s%s\n",
		t.name, len(c.Inputs), len(small.Inputs), s.seed, t.name, small, diff)
	return nil
}
