package release_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

func TestUnmatchedRecordsOfOneKeyAndTimeComeOutInOrderHoweverMany(t *testing.T) {
	t.Parallel()
	join := func(b *streams.Builder) {
		partners, lefts := streams.From(b, apptest.TextTopic("in")).Branch(func(_, v string) bool { return v == "partner" })
		streams.LeftJoinStreams(lefts, partners, "j", streams.JoinWindow{After: time.Second}, func(_, l string, r serde.Optional[string]) (string, error) {
			return fmt.Sprint(strings.TrimSpace(l), " ", r != serde.Optional[string]{}), nil
		}).To(apptest.TextTopic("out"))
	}
	for _, c := range []struct {
		name             string
		records, padding int
		beside, overflow bool
	}{
		{"small", 1000, 0, false, true},
		{"over a megabyte", 30, 100_000, true, true},
		{"beside the first release", 100, 0, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, join, 1<<20, 7)
			r.env.BesideFirstRelease = func() bool { return c.beside }
			r.crash()
			want := map[string][]string{}
			for i := range c.records {
				for _, key := range []string{"a", "b", "matched"} {
					headers := []serde.Header{{Key: fmt.Sprint(i)}}
					r.send(record.Record{Key: []byte(key), Value: fmt.Append(nil, i, strings.Repeat(" ", c.padding)), Time: 1000, Headers: headers})
					if key == "matched" {
						headers = nil
					}
					want[key] = append(want[key], fmt.Sprint(i, " ", key == "matched", headers))
				}
			}
			r.finish(true)
			const store = "j-left-shared-join-store"
			entries := func() (n int) {
				for range r.Stores[store].Scan(nil, nil, false) {
					n++
				}
				return n
			}
			require.Equal(t, c.overflow, entries() > 3, "the first release knows one entry for each key and time")

			r.send(record.Record{Key: []byte("matched"), Value: []byte("partner"), Time: 1001}, record.Record{Key: []byte("c"), Value: []byte("partner"), Time: 9000})
			r.finish(true)
			var got []string
			for _, result := range r.results() {
				got = append(got, result.value+" "+result.headers)
			}
			assert.Equal(t, append(append(want["matched"], want["a"]...), want["b"]...), got)
			assert.Zero(t, entries())
		})
	}
}
