package monitor

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

const (
	browseRows    = 25
	browseTimeout = 5 * time.Second
	// maxText bounds each key, value and error on the page.
	maxText = 4 << 10
)

// decoder turns an entry of a store, whose serdes are told topic, into text.
type decoder func(ctx context.Context, topic string, e layout.Entry) (key, value string)

// Decode makes the page show a store's entries through its serdes. Without it, the page shows
// text as it is, integers and floats as numbers, and all else in hexadecimal.
func Decode[K, V any](s streams.Store[K, V]) Option {
	return Option{func(o *options) error {
		keys, values := s.Serdes()
		if keys == nil || values == nil {
			return errors.New("the Store given to Decode is empty")
		}
		o.decoders[s.Name()] = func(ctx context.Context, topic string, e layout.Entry) (string, string) {
			return decodeText(keys, &serde.Context{Context: ctx, Topic: topic, IsKey: true}, e.Key),
				decodeText(values, &serde.Context{Context: ctx, Topic: topic}, e.Value)
		}
		return nil
	}}
}

func decodeText[T any](s serde.Serde[T], c *serde.Context, data []byte) string {
	v, err := codec.New(s).Decode(c, data)
	if err != nil {
		return fmt.Sprintf("cannot be decoded (%v): %s", err, rawText(data, ""))
	}
	switch any(v).(type) {
	case string, fmt.Stringer:
	default:
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		if encoder.SetEscapeHTML(false); encoder.Encode(v) == nil {
			return strings.TrimSpace(out.String())
		}
	}
	return fmt.Sprint(v)
}

// rawText shows bytes that stand for a Go type without knowing their serde.
func rawText(data []byte, goType string) string {
	odd := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' && r != '\r' }
	switch text := utf8.Valid(data) && !bytes.ContainsFunc(data, odd); {
	case text:
		return string(data)
	case len(data) == 8 && (goType == "int64" || goType == "int"):
		return strconv.FormatInt(int64(binary.BigEndian.Uint64(data)), 10)
	case len(data) == 4 && goType == "int32":
		return strconv.Itoa(int(int32(binary.BigEndian.Uint32(data))))
	case len(data) == 8 && goType == "float64":
		return fmt.Sprint(math.Float64frombits(binary.BigEndian.Uint64(data)))
	}
	return "0x" + hex.EncodeToString(data[:min(len(data), maxText)])
}

func rawDecoder(spec *layout.Spec) decoder {
	windows, windowed := spec.NewFormat().(*layout.Windows)
	return func(_ context.Context, _ string, e layout.Entry) (string, string) {
		value := rawText(e.Value, spec.ValueType)
		if !windowed || len(e.Key) < windows.Shape.KeyBytes() {
			return rawText(e.Key, spec.KeyType), value
		}
		inner, start, end := windows.Shape.Split(e.Key)
		innerType := strings.TrimSuffix(strings.TrimPrefix(spec.KeyType, "streams.Windowed["), "]")
		return streams.Windowed[string]{Key: rawText(inner, innerType), Start: time.UnixMilli(start).UTC(), End: time.UnixMilli(end).UTC()}.String(), value
	}
}

func clip(s string) string {
	if len(s) <= maxText {
		return s
	}
	return strings.ToValidUTF8(s[:maxText], "") + "…"
}

type entryList struct {
	Entries []entryView `json:"entries"`
	// Next, if there are more, is the parameter "after" that gives them.
	Next *string `json:"next"`
}

type entryView struct {
	Key       string `json:"key"`
	Value     string `json:"value"`
	Time      int64  `json:"time"`
	Partition int32  `json:"partition"`
}

// browse serves a page of a store from all instances. Its parameters are store, prefix (text, or 0x
// and hexadecimal) and after.
func (m *Monitor) browse(w http.ResponseWriter, r *http.Request) {
	params := r.URL.Query()
	spec, _ := m.view.Graph.Store(params.Get("store"))
	if spec == nil {
		http.Error(w, "the topology has no such store", http.StatusNotFound)
		return
	}
	span := layout.All()
	span.From = []byte(params.Get("prefix"))
	if digits, ok := strings.CutPrefix(params.Get("prefix"), "0x"); ok {
		if decoded, err := hex.DecodeString(digits); err == nil {
			span.From = decoded
		}
	}
	if span.To = layout.PrefixEnd(span.From); params.Has("after") {
		after, err := hex.DecodeString(params.Get("after"))
		if err != nil {
			http.Error(w, "after must be the next of an earlier answer", http.StatusBadRequest)
			return
		}
		span.After = append([]byte{}, after...)
	}
	decode, topic := m.decoders[spec.Name], m.view.SerdeTopic(spec)
	if decode == nil {
		decode = rawDecoder(spec)
	}
	var list entryList
	var cursor []byte
	for e, err := range m.view.Queries.Scan(r.Context(), query.Options{Store: spec.Name, Patience: browseTimeout}, span, nil) {
		if err != nil {
			http.Error(w, err.Error(), failureStatus(err))
			return
		}
		// Partitions can share a key, and a page must not end among them.
		if len(list.Entries) >= browseRows && !bytes.Equal(e.Cursor, cursor) {
			list.Next = new(hex.EncodeToString(cursor))
			break
		}
		key, value := decode(r.Context(), topic, e.Entry)
		list.Entries, cursor = append(list.Entries, entryView{clip(key), clip(value), e.Time, e.Partition}), e.Cursor
	}
	writeJSON(w, list)
}
