package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// The functions here are the app's own code, which both the model and the real topology call.

// manyValues makes it unlikely that a wrong result equals the right one.
const manyValues = 1_000_000

func hash(text string, numbers ...int64) uint64 {
	h := uint64(len(text))
	mix := func(x uint64) {
		h = (h ^ x + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9
		h ^= h >> 29
	}
	for i := range len(text) {
		mix(uint64(text[i]))
	}
	for _, x := range numbers {
		mix(uint64(x))
	}
	mix(0)
	return h
}

func (n Node) pick(choices int64, text string, numbers ...int64) int64 {
	return int64(hash(text, append(numbers, n.Salt, choices)...) % uint64(choices))
}

// KeyName is the key with that number.
func KeyName(i int64) string { return "k" + strconv.FormatInt(i, 10) }

// Keeps is a filter's test, which three in four pass.
func (n Node) Keeps(key string, value int64) bool { return n.pick(4, key, value) > 0 }

// NewValue is a map's value.
func (n Node) NewValue(key string, value int64) int64 {
	return n.pick(cmp.Or(n.Values, manyValues), key, value)
}

// NewKey is a map's key.
func (n Node) NewKey(key string, value int64) string { return KeyName(n.pick(n.Keys, key, value)) }

// Rotated is the key after this one, without its window.
func (n Node) Rotated(key string) string {
	key, _, _ = strings.Cut(key, "@")
	i, _ := strconv.ParseInt(strings.TrimPrefix(key, "k"), 10, 64) // A null key counts as the first.
	return KeyName((i + 1) % n.Keys)
}

// NewHeader is what MapHeaders gives.
func (n Node) NewHeader(header string) string { return header + "+" }

// Copies are the values of a flat map: up to two.
func (n Node) Copies(key string, value int64) (values []int64) {
	for i := range n.pick(3, key, value) {
		values = append(values, n.NewValue(key, value+i))
	}
	return values
}

// Refers gives the key of the row that a value refers to, if any.
func (n Node) Refers(key string, value int64) (string, bool) {
	return n.NewKey(key, value), n.pick(11, key, value) > 0
}

// Absent is what Pair takes for a side with no value. Values are never negative.
const Absent = -1

// Pair is a join's value.
func (n Node) Pair(left, right int64) int64 { return n.pick(manyValues, "", left, right) }

// Add folds a value of the input with that index into an aggregate, which starts at 0.
func (n Node) Add(input int, value, aggregate int64) int64 {
	switch n.Fold {
	case Count:
		return aggregate + 1
	case Reduce:
		return aggregate + value
	case Chain:
		return n.Pair(aggregate, value)
	}
	return aggregate + n.Pair(int64(input), value)
}

// Scored is a value as an item of a ranking. Many share a score, an item or both.
func Scored(value int64) (item string, score float64) {
	return KeyName(value % 5), float64(value%7 - 3)
}

// Digest adds the next item of a ranking to a number that stands for it, which starts at 0.
func Digest(digest int64, item string, score float64) int64 {
	return 1 + int64(hash(item, digest, int64(score))%manyValues)
}

// CustomSpans gives a time one window of the whole Size, and one of Advance. Every fifth of those is a gap.
func (w Windows) CustomSpans(time int64, add func(start, end int64)) {
	if time/w.Advance%5 == 4 {
		return
	}
	for _, size := range slices.Compact([]int64{w.Size, w.Advance}) {
		add(time-time%size, time-time%size+size)
	}
}

// Period is the key under which Timer sums a record, and the time at which that sum is complete.
func (n Node) Period(key string, time int64) (name string, due int64) {
	start := time - time%n.Span
	return WindowKey(key, start, start+n.Span), start + n.Span + n.Grace
}
