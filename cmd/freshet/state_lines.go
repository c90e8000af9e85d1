package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/runtime/offline"
	"github.com/freshet-go/freshet/serde"
)

// line is a row as dump writes it and put reads it.
type line struct {
	Key         json.RawMessage `json:"key"`
	KeyBase64   []byte          `json:"key_base64"`
	Start       *instant        `json:"start"`
	End         *instant        `json:"end"`
	Value       json.RawMessage `json:"value"`
	ValueBase64 []byte          `json:"value_base64"`
	Deleted     bool            `json:"deleted"`
	Time        *instant        `json:"time"`
	Headers     []header        `json:"headers"`
	// Partitions is the count among which the row was in Partition.
	Partition  *int32 `json:"partition"`
	Partitions int32  `json:"partitions"`
}

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value_base64"`
}

// appendLine writes a line by hand, since encoding/json would respell a value that is JSON itself.
func appendLine(dst []byte, rows *offline.Rows, row offline.Row) []byte {
	dst = appendPart(append(dst, '{'), "key", rows.Keys, rows.Inner(row.Key))
	if rows.Windows != nil {
		_, start, end := rows.Windows.Split(row.Key)
		dst = instant(end).append(append(instant(start).append(append(dst, `,"start":`...)), `,"end":`...))
	}
	if row.Value == nil {
		dst = append(dst, `,"deleted":true`...)
	} else {
		dst = appendPart(append(dst, ','), "value", rows.Values, row.Value)
	}
	if row.Time >= 0 && !rows.TimedByEnd() {
		dst = instant(row.Time).append(append(dst, `,"time":`...))
	}
	if len(row.Headers) > 0 {
		headers := make([]header, len(row.Headers))
		for i, h := range row.Headers {
			headers[i] = header(h)
		}
		dst = append(append(dst, `,"headers":`...), schema.Marshal(headers)...)
	}
	if !rows.PlacedByDefault() {
		dst = fmt.Appendf(dst, `,"partition":%d,"partitions":%d`, row.Partition, rows.Partitions())
	}
	return append(dst, "}\n"...)
}

func appendPart(dst []byte, name string, c *schema.Codec, data []byte) []byte {
	dst = append(append(dst, '"'), name...)
	if text := c.JSON(data); text != nil {
		return append(append(dst, `":`...), text...)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), data), '"')
}

// row encodes a line for a store of that many partitions.
func (l *line) row(s *offline.Store, partitions int32) (row offline.Row, at offline.Place, err error) {
	if row.Key, err = encodePart("key", s.Keys, l.Key, l.KeyBase64); err != nil {
		return row, at, err
	}
	if row.Key, err = withWindow(s, row.Key, l.Start, l.End); err != nil {
		return row, at, err
	}
	switch {
	case !l.Deleted:
		row.Value, err = encodePart("value", s.Values, l.Value, l.ValueBase64)
	case l.Value != nil || l.ValueBase64 != nil:
		err = errors.New("it has a value, and is deleted too")
	}
	if row.Time = offline.NoTime; l.Time != nil {
		row.Time = int64(*l.Time)
	}
	for _, h := range l.Headers {
		row.Headers = append(row.Headers, serde.Header(h))
	}
	if l.Partition != nil {
		if at = (offline.Place{Partition: *l.Partition, Of: l.Partitions}); at.Of == 0 {
			at.Of = partitions
		}
	}
	return row, at, err
}

func encodePart(name string, c *schema.Codec, text json.RawMessage, data []byte) ([]byte, error) {
	switch {
	case (text == nil) == (data == nil):
		return nil, fmt.Errorf("it needs either %q or %q", name, name+"_base64")
	case data != nil:
		return data, nil
	case !c.Known():
		return nil, fmt.Errorf("only the app's own code can encode the %s: give its bytes in base64", name)
	case name == "value" && string(text) == "null":
		return nil, errors.New(`the value is null: to delete a row, use "freshet state delete", or a line with "deleted":true`)
	}
	if bytes.ContainsAny(text, "\r\n") {
		var compact bytes.Buffer
		if json.Compact(&compact, text) == nil {
			text = compact.Bytes()
		}
	}
	data, err := c.Bytes(text)
	if err != nil {
		return nil, fmt.Errorf("the %s does not fit the serde %s: %w", name, c.Encoding, err)
	}
	return data, nil
}

// withWindow adds to a key the window that its store needs, if any.
func withWindow(s *offline.Store, key []byte, start, end *instant) ([]byte, error) {
	switch w := s.Windows; {
	case w == nil && (start != nil || end != nil):
		return nil, fmt.Errorf("the store %s has no windows", s.Name)
	case w == nil:
		return key, nil
	case start == nil:
		return nil, fmt.Errorf("the store %s has windows, so a row needs the start of one", s.Name)
	case w.Kind != window.Hopping && end == nil:
		return nil, fmt.Errorf("the windows of the store %s differ in length, so a row needs the start and the end of one", s.Name)
	case w.Kind != window.Hopping:
		return w.Append(bytes.Clone(key), int64(*start), int64(*end)), nil
	case end != nil && int64(*end) != window.Add(int64(*start), w.Size):
		return nil, fmt.Errorf("the windows of the store %s last %s, and that one does not", s.Name, time.Duration(w.Size)*time.Millisecond)
	default:
		return w.Append(bytes.Clone(key), int64(*start), 0), nil
	}
}

// instant is a time in epoch milliseconds. It is written in RFC 3339, if that has its year.
type instant int64

func (t instant) append(dst []byte) []byte {
	at := time.UnixMilli(int64(t)).UTC()
	if at.Year() < 0 || at.Year() > 9999 {
		return strconv.AppendInt(dst, int64(t), 10)
	}
	return append(at.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

func (t *instant) UnmarshalJSON(data []byte) error {
	parsed, err := parseInstant(string(bytes.Trim(data, `"`)))
	if err == nil {
		*t = *parsed
	}
	return err
}

func parseInstant(text string) (*instant, error) {
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil {
		return new(instant(ms)), nil
	} else if at, ok := parseTime(text); ok {
		return new(instant(at.UnixMilli())), nil
	}
	return nil, fmt.Errorf("%.60q is neither Unix milliseconds nor a time with its zone, such as 2026-03-01T09:00:00Z", text)
}

// maxRowBytes bounds the text of one row.
const maxRowBytes = 64 << 20

// lineReader reads JSON objects, however they are spread over lines.
type lineReader struct {
	text    io.Reader
	decoder *json.Decoder
	// newlines counts those that the decoder has been given, and room is what it may still get for this row.
	newlines, room int
	// unread is set if the last row was not even JSON.
	unread bool
}

func newLineReader(file io.Reader) *lineReader {
	r := &lineReader{text: transform.NewReader(file, unicode.BOMOverride(transform.Nop))}
	r.decoder = json.NewDecoder(r)
	return r
}

func (r *lineReader) Read(p []byte) (int, error) {
	if r.room <= 0 {
		return 0, fmt.Errorf("a row is over %d MiB", maxRowBytes>>20)
	}
	n, err := r.text.Read(p)
	r.newlines, r.room = r.newlines+bytes.Count(p[:n], []byte("\n")), r.room-n
	return n, err
}

// next returns io.EOF after the last row.
func (r *lineReader) next() (*line, error) {
	var raw json.RawMessage
	r.room = maxRowBytes
	err := r.decoder.Decode(&raw)
	switch r.unread = err != nil; {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the file ends within a row")
	case errors.As(err, new(*json.SyntaxError)):
		return nil, fmt.Errorf("it is not JSON in UTF-8, or in UTF-16 with a byte order mark: %w", err)
	case err != nil:
		return nil, err
	case !utf8.Valid(raw):
		return nil, errors.New("it is not UTF-8: save the file as that")
	case raw[0] != '{':
		return nil, errors.New(`each row must be an object of its own, such as {"key":"light","value":3}`)
	}
	l, strict := new(line), json.NewDecoder(bytes.NewReader(raw))
	strict.DisallowUnknownFields()
	return l, strict.Decode(l)
}

// number is that of the line where the last row ended, or where one that could not be read begins.
func (r *lineReader) number() int {
	ahead, _ := io.ReadAll(r.decoder.Buffered()) // It is in memory.
	if r.unread {
		ahead = bytes.TrimLeft(ahead, " \t\r\n")
	}
	return 1 + r.newlines - bytes.Count(ahead, []byte("\n"))
}
