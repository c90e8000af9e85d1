package check

import (
	"go/build"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		name                     string
		shape                    shape
		want, values             []string
		exactlyOnce, atLeastOnce [3]int // lost, duplicated, wrong
	}{
		{name: "events in any order", shape: events, want: []string{"a", "b"}, values: []string{"b", "a", End}},
		{"a missing event", events, []string{"a", "b"}, []string{"a"}, [3]int{1, 0, 0}, [3]int{1, 0, 0}},
		{"a repeated event", events, []string{"a"}, []string{"a", "a"}, [3]int{0, 1, 0}, [3]int{}},
		{"an event of no input", events, nil, []string{"a"}, [3]int{0, 0, 1}, [3]int{0, 0, 1}},
		{"a window in two parts", finals, []string{"a", "b"}, []string{"a", "b"}, [3]int{0, 0, 1}, [3]int{}},
		{name: "a row that grows", shape: table, want: []string{"a", "b"}, values: []string{"a", "a,b"}},
		{"a row that forgets", table, []string{"a", "b"}, []string{"a", "b"}, [3]int{1, 0, 0}, [3]int{1, 0, 0}},
		{"a row that counts twice", table, []string{"a"}, []string{"a,a"}, [3]int{0, 1, 0}, [3]int{}},
		{name: "the right sum", shape: sums, want: []string{"105"}, values: []string{"105"}},
		{"no sum", sums, []string{"105"}, nil, [3]int{1, 0, 0}, [3]int{1, 0, 0}},
		{"a sum too low", sums, []string{"105"}, []string{"5"}, [3]int{1, 0, 0}, [3]int{1, 0, 0}},
		{"a sum too high", sums, []string{"105"}, []string{"110"}, [3]int{0, 1, 0}, [3]int{}},
		{"a sum twice", sums, []string{"105"}, []string{"105", "105"}, [3]int{0, 1, 0}, [3]int{}},
	} {
		var w Workload
		out := w.output("out", c.shape)
		for _, item := range c.want {
			out.add("k", item)
		}
		var committed []Record
		for _, value := range c.values {
			committed = append(committed, Record{Topic: "out", Key: "k", Value: value})
		}
		for exactlyOnce, want := range map[bool][3]int{true: c.exactlyOnce, false: c.atLeastOnce} {
			got := w.Judge(committed, exactlyOnce)
			assert.Equal(t, want, [3]int{got.Lost, got.Duplicated, got.Wrong}, "%s, exactly once: %t", c.name, exactlyOnce)
		}
	}
}

func TestTheCheckerImportsOnlyTheStandardLibrary(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	for _, imported := range pkg.Imports {
		assert.NotContains(t, imported, ".")
	}
}
