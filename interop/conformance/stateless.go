package main

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func stateless() []topology {
	out, out2 := nullable("out"), nullable("out-2")
	prefixed := func(s streams.Stream[text, text], prefix string) streams.Stream[text, text] {
		return streams.MapValues(s, func(_, v text) (text, error) { return some(prefix + v.String()), nil })
	}
	return []topology{
		def("filter", "a", func(t kit) {
			t.texts("a").Filter(func(_, v text) bool { return !v.Valid || even(v.Value) }).Peek(func(_, _ text) {}).To(out)
		}),
		def("map", "a", func(t kit) {
			streams.Map(t.texts("a"), func(k, v text) (text, text, error) { return ref(v.Value), k, nil }).To(out)
		}),
		def("map-values", "a", func(t kit) {
			streams.MapValues(t.texts("a"), func(k, v text) (text, error) {
				if even(v.Value) {
					return null, nil
				}
				return some(k.String() + ":" + v.String()), nil
			}).To(out)
		}),
		def("select-key", "a", func(t kit) { streams.SelectKey(t.texts("a"), refOfText).To(out) }),
		def("flat-map", "a", func(t kit) {
			streams.FlatMap(t.texts("a"), func(k, v text, emit func(text, text)) error {
				if !even(v.Value) {
					emit(ref(v.Value), k)
					emit(k, v)
				}
				return nil
			}).To(out)
		}),
		def("flat-map-values", "a", func(t kit) {
			streams.FlatMapValues(t.texts("a"), func(k, v text, emit func(text)) error {
				if !even(v.Value) {
					emit(v)
					emit(k)
					emit(ref(v.Value))
				}
				return nil
			}).To(out)
		}),
		def("branch-merge", "ab", func(t kit) {
			evens, rest := t.texts("a").Branch(func(_, v text) bool { return even(v.Value) })
			keyless, other := rest.Branch(func(k, _ text) bool { return !k.Valid })
			keyless.To(out2)
			prefixed(evens, "even ").Merge(other).Merge(t.texts("b")).To(out)
		}),
		def("fan-out", "a", func(t kit) {
			source := t.texts("a")
			first := prefixed(source, "1")
			prefixed(source, "2").To(out)
			first.To(out)
			prefixed(first, "3").To(out)
		}),
		def("route", "a", func(t kit) {
			t.texts("a").To(out, streams.RouteBy(func(_, v text) string {
				if even(v.Value) {
					return out.Name
				}
				return out2.Name
			}))
		}),
		def("headers", "a", func(t kit) {
			stamped := t.texts("a").MapHeaders(func(_, v text, headers []serde.Header) []serde.Header {
				return append(headers, serde.Header{Key: "seen", Value: []byte(v.String())})
			})
			streams.MapValues(streams.Annotate(stamped), func(_ text, a streams.Annotated[text]) (text, error) {
				return some(fmt.Sprintf("%s %d %s %d %d", a.Value, a.Time.UnixMilli(), a.Topic, a.Partition, a.Offset)), nil
			}).To(out)
		}),
		def("event-time", "a", func(t kit) {
			streams.From(t.b, nullable("a"), streams.EventTime(func(_, v text) (time.Time, error) {
				return time.UnixMilli(int64(len(v.Value))*t.Size - t.After), nil
			})).To(out)
		}),
		def("event-time-tombstones", "a", func(t kit) {
			streams.From(t.b, plain("a"), streams.EventTime(func(_, v string) (time.Time, error) {
				return time.UnixMilli(int64(len(v))*t.Size - t.After), nil
			})).To(plain("out"))
		}).under(undatedTombstone, editing(atPartitionTime, "out")),
		def("several-topics", "ab", func(t kit) { streams.From(t.b, plain("a"), streams.AlsoFrom("b")).To(plain("out")) }),
		def("topic-pattern", "ab", func(t kit) { streams.From(t.b, plain("[ab]"), streams.MatchTopics()).To(plain("out")) }),
		def("repartition", "a", func(t kit) { streams.SelectKey(t.texts("a"), refOfText).Repartition("moved").To(out) }),
		def("stateless-chain", "a", func(t kit) {
			both := streams.FlatMapValues(t.texts("a"), func(k, v text, emit func(text)) error { emit(v); emit(k); return nil }).
				Filter(func(_, v text) bool { return v.Valid })
			moved := streams.Map(both, func(k, v text) (string, string, error) { return group(v.Value), k.String() + v.Value, nil }).
				Repartition("moved")
			streams.MapValues(moved, func(k, v string) (string, error) { return k + v, nil }).To(plain("out"))
		}),
	}
}

func refOfText(_, v text) text { return ref(v.Value) }
