package formats_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const dumpHeading = `# Each topic has one partition. A commit is the group's offset and metadata. A record is its time,
# key, value and headers. Bytes are hex, - if there are none, or null. The time "now" is the clock's.
`

// dumped is a topic as text.
type dumped struct {
	name, commit string
	records      []string
}

func toHex(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) == 0:
		return "-"
	}
	return hex.EncodeToString(b)
}

func fromHex(t *testing.T, text string) []byte {
	if text == "null" {
		return nil
	}
	b, err := hex.AppendDecode([]byte{}, []byte(strings.TrimPrefix(text, "-")))
	require.NoError(t, err)
	return b
}

func recordLine(r *kgo.Record) string {
	line := "now"
	if r.Timestamp.Year() < 2000 {
		line = fmt.Sprint(r.Timestamp.UnixMilli())
	}
	line += " " + toHex(r.Key) + " " + toHex(r.Value)
	for _, h := range r.Headers {
		line += " " + h.Key + "=" + toHex(h.Value)
	}
	return line
}

func parseRecord(t *testing.T, topic, line string) *kgo.Record {
	fields := strings.Fields(line)
	r := &kgo.Record{Topic: topic, Key: fromHex(t, fields[1]), Value: fromHex(t, fields[2])}
	if fields[0] != "now" {
		at, err := strconv.ParseInt(fields[0], 10, 64)
		require.NoError(t, err)
		r.Timestamp = time.UnixMilli(at)
	}
	for _, header := range fields[3:] {
		key, value, _ := strings.Cut(header, "=")
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: fromHex(t, value)})
	}
	return r
}

func (w *world) dump() (topics []dumped) {
	commits, err := kadm.NewClient(w.Client(w.t)).FetchOffsets(w.t.Context(), applicationID)
	require.NoError(w.t, err)
	for _, name := range w.topics {
		d := dumped{name: name}
		if c, ok := commits.Lookup(name, 0); ok {
			d.commit = strings.TrimSpace(fmt.Sprint(c.At, " ", c.Metadata))
		}
		for i, r := range w.ReadAll(w.t, name) {
			require.EqualValues(w.t, i, r.Offset, "%s has a gap, which a dump cannot hold", name)
			d.records = append(d.records, recordLine(r))
		}
		topics = append(topics, d)
	}
	return topics
}

func (w *world) load(topics []dumped) {
	var records []*kgo.Record
	var commits kadm.Offsets
	for _, d := range topics {
		for _, line := range d.records {
			records = append(records, parseRecord(w.t, d.name, line))
		}
		if offset, metadata, _ := strings.Cut(d.commit, " "); offset != "" {
			at, err := strconv.ParseInt(offset, 10, 64)
			require.NoError(w.t, err)
			commits.Add(kadm.Offset{Topic: d.name, At: at, LeaderEpoch: -1, Metadata: metadata})
		}
	}
	w.Produce(w.t, records...)
	require.NoError(w.t, kadm.NewClient(w.Client(w.t)).CommitAllOffsets(w.t.Context(), applicationID, commits))
}

func dumpText(topics []dumped) string {
	var b strings.Builder
	b.WriteString(dumpHeading)
	for _, d := range topics {
		fmt.Fprintln(&b, "\ntopic", d.name)
		if d.commit != "" {
			fmt.Fprintln(&b, "commit", d.commit)
		}
		for _, line := range d.records {
			fmt.Fprintln(&b, "record", line)
		}
	}
	return b.String()
}

func readDump(t *testing.T, pin string) (topics []dumped) {
	text, err := os.ReadFile(filepath.Join(pin, "topics.txt"))
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "topic":
			topics = append(topics, dumped{name: rest})
		case "commit":
			topics[len(topics)-1].commit = rest
		case "record":
			topics[len(topics)-1].records = append(topics[len(topics)-1].records, rest)
		default:
			require.Contains(t, []string{"", "#"}, word)
		}
	}
	return topics
}
