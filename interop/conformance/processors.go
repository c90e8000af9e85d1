package main

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type incoming = streams.Record[string, text]

var nullableString = serde.Nullable(serde.String())

// Each of these writes a record to its store, and forwards what it then reads.
func processors() []topology {
	return []topology{
		def("store-key-value", "a", func(t kit) {
			probe(t, keyValue(), func(s *streams.State[string, text], r incoming, seen *findings) error {
				before, _, err := s.Get(r.Key)
				err = errors.Join(err, s.Put(r.Key, r.Value))
				seen.text = before.String()
				last := group(r.Value.Value)
				for _, scan := range []iter.Seq2[streams.Entry[string, text], error]{
					s.All(), s.All(streams.Reverse()), s.Range("a", last), s.Range("a", last, streams.Reverse()), s.Prefix(last),
				} {
					list(seen, scan, func(k string) string { return k })
				}
				return err
			})
		}),
		def("store-window", "a", func(t kit) {
			store := streams.NewWindowStore("s", serde.String(), nullableString, t.size(), t.size()+t.grace())
			probe(t, store, func(s *streams.State[windowKey, text], r incoming, seen *findings) error {
				start := r.Time.UnixMilli() - r.Time.UnixMilli()%t.Advance
				before, _, err := s.Get(span(r.Key, start, start))
				err = errors.Join(err, s.Put(span(r.Key, start, start), r.Value))
				seen.text = before.String()
				first, last := span(r.Key, max(0, start-t.Size), 0), span(r.Key, start+t.After, 0)
				name := func(k windowKey) string { return strconv.FormatInt(k.Start.UnixMilli(), 10) }
				list(seen, s.Range(first, last), name)
				list(seen, s.Range(first, last, streams.Reverse()), name)
				return err
			})
		}),
		def("store-session", "a", func(t kit) {
			store := streams.NewSessionStore("s", serde.String(), nullableString, t.size()+t.grace())
			probe(t, store, func(s *streams.State[windowKey, text], r incoming, seen *findings) error {
				start, end := r.Time.UnixMilli(), r.Time.UnixMilli()
				if ref(r.Value.Value).Valid {
					end += t.After
				}
				err := s.Put(span(r.Key, start, end), r.Value)
				list(seen, s.Range(span(r.Key, max(0, start-t.Size), 0), span(r.Key, end, 0)), func(k windowKey) string {
					return fmt.Sprintf("%d-%d", k.Start.UnixMilli(), k.End.UnixMilli())
				})
				return err
			})
		}),
		def("store-versioned", "a", func(t kit) {
			store := streams.NewVersionedStore("s", serde.String(), nullableString, t.size()+t.grace())
			probe(t, store, func(s *streams.State[string, text], r incoming, seen *findings) error {
				_, putErr := s.PutAt(r.Key, r.Value, r.Time)
				latest, _, getErr := s.Get(r.Key)
				earlier, _, err := s.GetAsOf(r.Key, time.UnixMilli(max(0, r.Time.UnixMilli()-t.After)))
				seen.text = pair(latest, earlier.Value)
				return errors.Join(putErr, getErr, err)
			})
		}).versionedIn("s"),
		def("timer-stream-time", "a", func(t kit) { timer(t, (*streams.Task).EveryStreamTime) }),
		def("timer-wall-time", "a", func(t kit) { timer(t, (*streams.Task).EveryWallTime) }),
	}
}

func keyValue() streams.Store[string, text] {
	return streams.NewStore("s", serde.String(), nullableString)
}

func span(key string, start, end int64) windowKey {
	return windowKey{Key: key, Start: time.UnixMilli(start), End: time.UnixMilli(end)}
}

// findings is what a processor has read.
type findings struct {
	text string
	err  error
}

func list[K any](into *findings, scan iter.Seq2[streams.Entry[K, text], error], name func(K) string) {
	into.text += "["
	for e, err := range scan {
		into.text += name(e.Key) + "=" + e.Value.String() + ";"
		into.err = errors.Join(into.err, err)
	}
	into.text += "]"
}

func probe[K any](t kit, store streams.Store[K, text], use func(*streams.State[K, text], incoming, *findings) error) {
	streams.Process(t.values("a"), "p", func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, text], error) {
		state, err := store.Open(task)
		return func(r incoming) error {
			if r.NullKey {
				return nil
			}
			var seen findings
			err := use(state, r, &seen)
			forward(streams.Record[string, string]{Key: r.Key, Value: seen.text})
			return errors.Join(err, seen.err)
		}, err
	}, streams.UseStore(store)).To(out)
}

// timer keeps records in a store, which a timer reads and writes.
func timer(t kit, every func(*streams.Task, time.Duration, func(time.Time) error) func()) {
	store := keyValue()
	streams.Process(t.values("a"), "p", func(task *streams.Task, forward func(streams.Record[string, string])) (streams.Processor[string, text], error) {
		state, err := store.Open(task)
		every(task, t.size(), func(now time.Time) error {
			var seen findings
			list(&seen, state.All(), func(k string) string { return k })
			forward(streams.Record[string, string]{Key: "tick", Value: seen.text})
			return errors.Join(seen.err, state.Delete("a"), state.Put("tick", some(strconv.FormatInt(now.UnixMilli(), 10))))
		})
		return func(r incoming) error {
			if r.NullKey {
				return nil
			}
			return state.Put(r.Key, r.Value)
		}, err
	}, streams.UseStore(store)).To(out)
}
