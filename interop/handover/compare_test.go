package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestDifferences(t *testing.T) {
	read := func(text string, table bool) map[string]int {
		var records []*kgo.Record
		for pair := range strings.FieldsSeq(text) {
			key, value, set := strings.Cut(pair, "=")
			if records = append(records, &kgo.Record{Key: []byte(key)}); set {
				records[len(records)-1].Value = []byte(value)
			}
		}
		return results(records, table)
	}
	for _, c := range []struct {
		want, got     string
		table, stream int
	}{
		{"a=1 b=2", "b=2 a=1", 0, 0},
		{"a=1", "a=1 a=1", 0, 1},
		{"a=1 a=2", "a=2 a=1", 2, 0},
		{"a=1 a", "a=1", 1, 1},
		{"a=1 b=2", "a=1", 1, 1},
	} {
		assert.Len(t, differences(read(c.want, true), read(c.got, true)), c.table, "%+v", c)
		assert.Len(t, differences(read(c.want, false), read(c.got, false)), c.stream, "%+v", c)
	}
}
