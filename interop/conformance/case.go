package main

import (
	"fmt"
	"strconv"
	"strings"
)

// These types are also the JSON that Oracle.java reads and writes.

// testCase is one run of a topology, from empty stores.
type testCase struct {
	Topology string  `json:"topology"`
	Params   params  `json:"params"`
	Inputs   []input `json:"inputs"`
	// Stock has Java run without the retention that the rule "edge session" adds.
	Stock bool `json:"stock,omitempty"`
}

// params shape a topology. All but Limit are milliseconds.
type params struct {
	// Size is a window's size, difference or gap, or how far back a join reaches.
	Size int64 `json:"size"`
	// Advance is from 1 to Size.
	Advance int64 `json:"advance"`
	// After is how far forward a join reaches, or how long suppress waits.
	After int64 `json:"after"`
	Grace int64 `json:"grace"`
	// Limit bounds a suppress buffer.
	Limit int `json:"limit"`
}

// input is a record to send. A nil string is null.
type input struct {
	Topic   string   `json:"topic"`
	Key     *string  `json:"key,omitempty"`
	Value   *string  `json:"value,omitempty"`
	Time    int64    `json:"time"`
	Headers []header `json:"headers,omitempty"`
	// Pause is how far the wall clock moves first.
	Pause int64 `json:"pause,omitempty"`
}

type header struct {
	Key   string  `json:"key"`
	Value *string `json:"value"`
}

// result is all that a case wrote, internal topics and changelogs included.
type result struct {
	Topics  map[string][]output `json:"topics"`
	Failure *failure            `json:"failure,omitempty"`
	// Stock is Java's answer to the same case with Stock set, if the topology is tuned.
	Stock *result `json:"stock,omitempty"`
}

// failure ends a case. What its own step wrote is left out, as it would never be committed.
type failure struct {
	Step  int    `json:"step"`
	Cause string `json:"cause"`
}

type output struct {
	// Step is the index of the input that led to it.
	Step    int         `json:"step"`
	Key     []byte      `json:"key"`
	Value   []byte      `json:"value"`
	Time    int64       `json:"time"`
	Headers []rawHeader `json:"headers,omitempty"`
}

type rawHeader struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

func (r result) count() (n int) {
	for _, records := range r.Topics {
		n += len(records)
	}
	return n
}

func (in input) record() output {
	r := output{Key: bytesOf(in.Key), Value: bytesOf(in.Value), Time: in.Time}
	for _, h := range in.Headers {
		r.Headers = append(r.Headers, rawHeader{h.Key, bytesOf(h.Value)})
	}
	return r
}

func (c testCase) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "  %+v\n", c.Params)
	for i, in := range c.Inputs {
		fmt.Fprintf(&b, "  input %d to %s: %s", i, in.Topic, in.record())
		if in.Pause > 0 {
			fmt.Fprintf(&b, ", after a pause of %d", in.Pause)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// String shows everything but the step, and never shows two different records alike.
func (r output) String() string {
	s := quote(r.Key) + " = " + quote(r.Value) + " at " + strconv.FormatInt(r.Time, 10)
	for _, h := range r.Headers {
		s += " " + strconv.Quote(h.Key) + ":" + quote(h.Value)
	}
	return s
}

func quote(b []byte) string {
	if b == nil {
		return "null"
	}
	return strconv.QuoteToASCII(string(b))
}

func bytesOf(s *string) []byte {
	if s == nil {
		return nil
	}
	return append([]byte{}, *s...)
}
