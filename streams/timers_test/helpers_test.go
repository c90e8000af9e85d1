// Package timers_test checks timers for keys, sorting by time, patterns, calendar windows, rankings and
// the options that take functions of records. Package determinism compares the first three with a model, and package release_test has them release in steps.
package timers_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

type (
	stream    = streams.Stream[string, string]
	record    = streams.Record[string, string]
	processor = streams.Processor[string, string]
	schedule  = streams.Schedule[string]
	pattern   = streams.Pattern[string, string]
	match     = streams.Match[string]
)

const ms = time.Millisecond

var topic = apptest.TextTopic

// rig runs a topology from the topic "in" to "out", on one partition.
type rig struct {
	*testutil.Driver
	t   *testing.T
	out *testutil.OutputTopic[string, string]
}

func builder(define func(stream) stream, opts ...streams.Option) *streams.Builder {
	b := streams.NewBuilder(opts...)
	define(streams.From(b, topic("in"))).To(topic("out"))
	return b
}

func newRig(t *testing.T, define func(stream) stream, opts ...testutil.Option) *rig {
	return rigOf(t, builder(define), opts...)
}

func rigOf(t *testing.T, b *streams.Builder, opts ...testutil.Option) *rig {
	t.Helper()
	d, err := testutil.NewDriver(apptest.Build(t, b), append(opts, testutil.Partitions(1))...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() })
	return &rig{d, t, testutil.Output(d, topic("out"))}
}

// try sends records such as "key=value@time", and stops at the first error.
func (r *rig) try(records string) error {
	for text := range strings.FieldsSeq(records) {
		key, rest, _ := strings.Cut(text, "=")
		value, at, _ := strings.Cut(rest, "@")
		if err := testutil.Input(r.Driver, topic("in")).SendAt(key, value, time.UnixMilli(number(at))); err != nil {
			return err
		}
	}
	return nil
}

// send returns the output that follows, in the same form.
func (r *rig) send(records string) string {
	r.t.Helper()
	return r.after(r.try(records))
}

func (r *rig) after(err error) string {
	r.t.Helper()
	require.NoError(r.t, err)
	results, err := r.out.Read()
	require.NoError(r.t, err)
	var texts []string
	for _, o := range results {
		texts = append(texts, fmt.Sprintf("%s=%s@%d", o.Key, o.Value, o.Time.UnixMilli()))
	}
	return strings.Join(texts, " ")
}

// logged returns a store's changelog: the keys that it still has, and the bytes of all its records.
func (r *rig) logged(store string) (keys, bytes int) {
	r.t.Helper()
	changelog := topic("test-" + store + "-changelog")
	records, err := testutil.Output(r.Driver, changelog).Read()
	require.NoError(r.t, err)
	for _, l := range records {
		bytes += len(l.Key) + len(l.Value)
	}
	rows, err := testutil.Latest(r.Driver, changelog)
	require.NoError(r.t, err)
	return len(rows), bytes
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// commands is a processor that takes the values "cancel", "get" and a time to set. It passes on any
// other. Each timer gives "fired", and then calls again if that is not nil.
func commands(timers streams.Timers[string], again func(s *schedule, key string, at time.Time) error, opts ...streams.Option) func(stream) stream {
	start := func(task *streams.Task, forward func(record)) (processor, error) {
		var s *schedule
		s, err := timers.Open(task, func(key string, at time.Time) error {
			if forward(record{Key: key, Value: "fired"}); again == nil {
				return nil
			}
			return again(s, key, at)
		})
		return func(r record) error {
			switch {
			case r.Value == "cancel":
				return s.Cancel(r.Key)
			case r.Value == "get":
				at, found, err := s.Get(r.Key)
				if r.Value = "none"; found {
					r.Value = fmt.Sprint(at.UnixMilli())
				}
				forward(r)
				return err
			case number(r.Value) != 0:
				return s.Set(r.Key, time.UnixMilli(number(r.Value)))
			}
			forward(r)
			return nil
		}, err
	}
	return func(in stream) stream {
		return streams.Process(in, "p", start, append(opts, streams.UseTimers(timers))...)
	}
}

func is(prefix string) func(_, value string) bool {
	return func(_, value string) bool { return strings.HasPrefix(value, prefix) }
}

// detecting gives each match's values joined by "+", and each timeout's with "?" after them.
func detecting(p pattern, opts ...streams.Option) func(stream) stream {
	show := func(from streams.Stream[string, match], end string) stream {
		return streams.MapValues(from, func(_ string, m match) (string, error) {
			var values []string
			for _, e := range m.Events {
				values = append(values, e.Value)
			}
			return strings.Join(values, "+") + end, nil
		})
	}
	return func(in stream) stream {
		matches, timeouts := streams.Detect(in, "d", p, opts...)
		return show(matches, "").Merge(show(timeouts, "?"))
	}
}
