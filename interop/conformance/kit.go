package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// topology is the Go half of a pair. The Java half has the same name.
type topology struct {
	name string
	// reads has a letter for each input topic.
	reads string
	build func(kit)
	// settles compares "out" as a table after each input, since the records that lead there depend
	// on timing. It is only for foreign-key joins.
	settles bool
	// fails is a part of the error that both sides are meant to stop with.
	fails string
	// omit keeps an input out of the cases; see omissions.go.
	omit func(c testCase, i int) bool
	// derive makes the right answer of Java's, under rules; see rules.go.
	rules  ruleSet
	derive derivation
	// tuned is set if a rule configures Java, which then answers twice: with that and without.
	tuned bool
}

func topologies() []topology {
	all := slices.Concat(stateless(), aggregates(), windows(), tables(), joins(), processors())
	slices.SortFunc(all, func(a, b topology) int { return cmp.Compare(a.name, b.name) })
	return all
}

func names(all []topology) (list []string) {
	for _, t := range all {
		list = append(list, t.name)
	}
	return list
}

func def(name, reads string, build func(kit)) topology {
	return topology{name: name, reads: reads, build: build}
}

// Topologies use text where Java shows nulls to a callback, and plain strings elsewhere.
type (
	text   = serde.Optional[string]
	stream = streams.Stream[string, string]
	table  = streams.Table[string, string]
)

var (
	null = serde.None[string]()
	some = serde.Some[string]

	out       = plain("out")
	countsOut = serde.NewTopic("out", serde.String(), serde.Int64())
	fromZero  = streams.Initial(func() string { return "0" })
)

func plain(name string) serde.Topic[string, string] {
	return serde.NewTopic(name, serde.String(), serde.String())
}

func nullable(name string) serde.Topic[text, text] {
	return serde.NewTopic(name, serde.Nullable(serde.String()), serde.Nullable(serde.String()))
}

// outOf is "out", with the serdes that the stream has or that its types have by default.
func outOf[K, V any]() serde.Topic[K, V] { return serde.Topic[K, V]{Name: "out"} }

// kit is what a topology is built from. Kit.java is its twin, and that of the callbacks below.
type kit struct {
	b *streams.Builder
	params
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (t kit) size() time.Duration  { return millis(t.Size) }
func (t kit) after() time.Duration { return millis(t.After) }
func (t kit) grace() time.Duration { return millis(t.Grace) }

func (t kit) stream(topic string) stream { return streams.From(t.b, plain(topic)) }
func (t kit) table(topic string) table   { return streams.FromTable(t.b, plain(topic)) }

// texts reads a topic so that callbacks see its null keys and values.
func (t kit) texts(topic string) streams.Stream[text, text] {
	return streams.From(t.b, nullable(topic))
}

// values reads a topic so that callbacks see its null values.
func (t kit) values(topic string) streams.Stream[string, text] {
	return streams.From(t.b, serde.NewTopic(topic, serde.String(), serde.Nullable(serde.String())))
}

// ref is a value's first letter, which serves as a new key or a foreign key. "-" stands for null.
func ref(value string) text {
	if value == "" || value[0] == '-' {
		return null
	}
	return some(string([]rune(value)[0]))
}

// group is ref, but never null.
func group(value string) string { return ref(value).Or("none") }

// even is true for about half of all values.
func even(value string) bool { return value != "" && value[len(value)-1]%2 == 0 }

func appendTo(key, value, aggregate string) (string, error) {
	return aggregate + "+" + key + value, nil
}

// pair shows a null as Java does.
func pair[L, R any](left L, right R) string { return fmt.Sprintf("(%v,%v)", left, right) }

func paired[K, L, R any](_ K, left L, right R) (string, error) { return pair(left, right), nil }

// keyedPair shows a null key as empty, which is how a plain string reads it.
func keyedPair[K, L, R any](key K, left L, right R) (string, error) {
	if k, ok := any(key).(text); ok {
		return k.Value + pair(left, right), nil
	}
	return fmt.Sprint(key) + pair(left, right), nil
}
