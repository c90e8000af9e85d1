package main

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var (
	lines  = serde.NewTopic("lines", serde.String(), serde.String())
	counts = serde.NewTopic("word-counts", serde.String(), serde.Int64())
)

// topology counts the words in lines.
func topology() (*streams.Topology, error) {
	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, lines), func(_, line string, emit func(string)) error {
		splitWords(line, emit)
		return nil
	})
	streams.GroupBy(words, func(_, word string) string { return word }).Count("counts").To(counts)
	return b.Build()
}

// splitWords emits each run of letters and digits, with their combining marks, in lower case and
// with accents composed.
func splitWords(line string, emit func(string)) {
	for run := range strings.FieldsFuncSeq(norm.NFC.String(line), separates) {
		// Leading marks belong to what came before, such as an emoji.
		if word := strings.TrimLeftFunc(run, unicode.IsMark); word != "" {
			emit(norm.NFC.String(strings.ToLower(word))) // Some accents compose only in lower case.
		}
	}
}

func separates(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) }
