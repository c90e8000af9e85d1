package release_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type (
	stream   = streams.Stream[string, string]
	window   = streams.Windowed[string]
	optional = serde.Optional[string]
	entry    = streams.Record[string, string]
)

const (
	// held is the number of keys that one record makes due.
	held = 4000
	// far is that record's time.
	far = 1_000_000
)

func topic(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func key(i int) string { return fmt.Sprintf("k%05d", i) }

// input is a record with a header of its own.
func input(key, value string, time int64) record.Record {
	return record.Record{Key: []byte(key), Value: []byte(value), Time: time, Headers: []serde.Header{{Key: "of", Value: []byte(key)}}}
}

// heldInput has most of its keys at one time, where only a key can say how far a release has got.
func heldInput() (records []record.Record) {
	for i := range held {
		records = append(records, input(key(i), "left", 100+int64(i/3000)))
	}
	return records
}

// fanOut turns a value such as "left/a@5 right/b@7" into a record for each part.
func fanOut(in stream) stream {
	return streams.Process(in, "fan", func(_ *streams.Task, forward func(entry)) (streams.Processor[string, string], error) {
		return func(r entry) error {
			for part := range strings.FieldsSeq(r.Value) {
				if value, rest, ok := strings.Cut(part, "/"); ok {
					k, at, _ := strings.Cut(rest, "@")
					millis, _ := strconv.ParseInt(at, 10, 64)
					r = entry{Key: k, Value: value, Time: time.UnixMilli(millis), NullValue: value == ""}
				}
				forward(r)
			}
			return nil
		}, nil
	}, streams.KeyUnchanged())
}

func joined(in stream, w streams.Windows, opts ...streams.Option) streams.Table[window, string] {
	return streams.WindowBy(in.GroupByKey(), w).Reduce("w", func(_ window, a, b string) (string, error) { return a + b, nil }, opts...)
}

// unwindowed puts the window in the value.
func unwindowed(s streams.Stream[window, string]) stream {
	return streams.Map(s, func(w window, v string) (string, string, error) {
		return w.Key, fmt.Sprint(w.Start.UnixMilli(), "-", w.End.UnixMilli(), v), nil
	})
}

func side(in stream, value string) stream {
	return in.Filter(func(_, v string) bool { return v == value })
}

func pair(_ string, l, r optional) (string, error) { return l.Value + "+" + r.Value, nil }

func leftPair(k, l string, r optional) (string, error) { return pair(k, serde.Some(l), r) }

// reminding gives a record a second after each key's last.
func reminding(in stream) stream {
	timers := streams.NewTimers("t", serde.String())
	return streams.Process(in, "remind", func(task *streams.Task, forward func(entry)) (streams.Processor[string, string], error) {
		s, err := timers.Open(task, func(k string, _ time.Time) error {
			forward(entry{Key: k, Value: "fired"})
			return nil
		})
		return func(r entry) error { return s.Set(r.Key, r.Time.Add(time.Second)) }, err
	}, streams.UseTimers(timers))
}

// kind is one way to hold results.
type kind struct {
	hold func(b *streams.Builder, in stream) stream
	// after is what the releasing record also brings to the operator, while the release is paused.
	after string
	// byKey says that this may change the order of different keys.
	byKey bool
	// expires says that only records make it release, and not the closing of windows.
	expires bool
}

var last = key(held - 1)

var kinds = map[string]kind{
	"SuppressUntilClosed": {
		hold: func(_ *streams.Builder, in stream) stream {
			return unwindowed(joined(in, streams.Tumbling(time.Second, 0)).SuppressUntilClosed("s").ToStream())
		},
		after: "more/" + last + "@1000000 late/" + last + "@101",
	},
	"Suppress": {
		hold: func(_ *streams.Builder, in stream) stream {
			return in.ToTable("t").Suppress("s", time.Second).ToStream()
		},
		after: "more/" + last + "@1000000", byKey: true,
	},
	"Final": {
		hold: func(_ *streams.Builder, in stream) stream {
			return unwindowed(streams.Final(joined(in, streams.Tumbling(time.Second, 0))))
		},
		after: "more/" + last + "@1000000 later/x@2000000",
	},
	"Final of sliding windows": {
		hold: func(_ *streams.Builder, in stream) stream {
			return unwindowed(streams.Final(joined(in, streams.Sliding(50*time.Millisecond, time.Second))))
		},
		after: "more/" + last + "@1000000",
	},
	"Final of sessions": {
		hold: func(_ *streams.Builder, in stream) stream {
			return unwindowed(streams.Final(joined(in, streams.Sessions(400*time.Second, 0), streams.Retention(time.Hour))))
		},
		// The first two open a session that the next two join to a closed one: one that is out, and one that is not.
		after: "a/k00000@700000 a/" + last + "@700000 b/k00000@400000 b/" + last + "@400000", byKey: true,
	},
	"a left join": {
		hold: func(_ *streams.Builder, in stream) stream {
			return streams.LeftJoinStreams(side(in, "left"), side(in, "right"), "j", streams.JoinWindow{After: time.Second}, leftPair)
		},
		after: "right/x@1000000 left/" + last + "@101 left/y@1000001 left/z@2000000",
	},
	"an outer join": {
		hold: func(_ *streams.Builder, in stream) stream {
			return streams.OuterJoinStreams(side(in, "right"), side(in, "left"), "j", streams.JoinWindow{Before: time.Second, After: time.Hour}, pair)
		},
		after: "right/x@1000000 right/" + last + "@101",
	},
	"JoinGrace": {
		hold: func(b *streams.Builder, in stream) stream {
			return streams.LeftJoin(in, streams.FromTable(b, topic("other"), streams.Versioned(time.Hour)), "j", leftPair, streams.JoinGrace(time.Second))
		},
		after: "old/" + last + "@101 more/y@1000001 later/z@2000000 /null@2000000",
	},
	"SortByTime": {
		hold:  func(_ *streams.Builder, in stream) stream { return in.SortByTime("s", time.Second) },
		after: "old/" + last + "@101 edge/y@999000 more/y@1000001 later/z@2000000 /null@2000000",
	},
	"timers": {
		hold:  func(_ *streams.Builder, in stream) stream { return reminding(in) },
		after: "again/" + last + "@1000000 late/k00000@50 later/x@2000000",
	},
	"a pattern": {
		hold: func(_ *streams.Builder, in stream) stream {
			is := func(want string) func(_, v string) bool { return func(_, v string) bool { return v == want } }
			alone, _ := streams.Detect(in, "d", streams.NewPattern("left", is("left")).NotFollowedBy(is("right")).Within(time.Second))
			return streams.MapValues(alone, func(_ string, m streams.Match[string]) (string, error) { return m.First().Value, nil })
		},
		after: "right/" + last + "@1000000 left/y@1000001 right/y@1000002 later/z@2000000",
	},
	"a time to live": {
		hold: func(_ *streams.Builder, in stream) stream {
			return in.ToTable("t", streams.TimeToLive(time.Second)).ToStream()
		},
		after: "more/" + last + "@1000000", expires: true,
	},
	"a time to live behind asynchronous calls": {
		hold: func(_ *streams.Builder, in stream) stream {
			same := streams.MapValuesAsync(in, func(_ context.Context, _, v string) (string, error) { return v, nil })
			return same.ToTable("t", streams.TimeToLive(time.Second)).ToStream()
		},
		expires: true,
	},
	"one release into another": {
		hold: func(_ *streams.Builder, in stream) stream {
			closed := joined(in, streams.Tumbling(time.Second, 0)).SuppressUntilClosed("s")
			return unwindowed(closed.Suppress("again", time.Millisecond, streams.BufferRecords(3000), streams.EmitEarly()).ToStream())
		},
	},
}

// define ends the task in a topic whose reader goes by its watermark.
func (k kind) define(b *streams.Builder) {
	out := k.hold(b, fanOut(streams.From(b, topic("in"))))
	out.Repartition("out").Deduplicate("reader", time.Second)
}
