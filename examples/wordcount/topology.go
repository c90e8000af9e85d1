package main

import (
	"strings"
	"unicode"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var (
	lines  = serde.NewTopic("lines", serde.String(), serde.String())
	counts = serde.NewTopic("word-counts", serde.String(), serde.Int64())
)

// topology counts the words in lines. A word is a run of letters and digits, in lower case.
func topology() (*streams.Topology, error) {
	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, lines), func(_, line string, emit func(string)) error {
		for word := range strings.FieldsFuncSeq(line, separates) {
			emit(strings.ToLower(word))
		}
		return nil
	})
	streams.GroupBy(words, func(_, word string) string { return word }).Count("counts").To(counts)
	return b.Build()
}

func separates(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
