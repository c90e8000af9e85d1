package monitor

import (
	"bytes"
	"encoding/hex"
	"net/http"
	"strings"
	"time"
)

const (
	browseRows    = 25
	browseTimeout = 5 * time.Second
	// browseReads bounds the entries that one request reads in search of a text.
	browseReads = 20_000
)

type entryList struct {
	Entries []entryView `json:"entries"`
	// Next, if there are more, is the parameter "after" that gives them.
	Next *string `json:"next"`
	// Read counts the entries that were looked at.
	Read int `json:"read"`
}

type entryView struct {
	Key       string `json:"key"`
	Value     string `json:"value"`
	KeyHex    bool   `json:"keyHex"`
	ValueHex  bool   `json:"valueHex"`
	Time      int64  `json:"time"`
	Partition int32  `json:"partition"`
	// Until is when a version was replaced.
	Until int64 `json:"until,omitempty"`
}

// browse serves a page of a store from all instances. Its parameters are store, prefix (of the key,
// see keyPrefixes), contains (text in the key or value as shown), after, and those of entries.
func (m *Monitor) browse(w http.ResponseWriter, r *http.Request) {
	params := r.URL.Query()
	spec, _ := m.view.Graph.Store(params.Get("store"))
	if spec == nil {
		http.Error(w, "the topology has no such store", http.StatusNotFound)
		return
	}
	after, err := hex.DecodeString(params.Get("after"))
	if err != nil {
		http.Error(w, "after must be the next of an earlier answer", http.StatusBadRequest)
		return
	}
	decode, topic, wanted := m.decoders[spec.Name], m.view.SerdeTopic(spec), params.Get("contains")
	if decode == nil {
		decode = rawDecoder(spec)
	}
	entries, err := m.entries(r.Context(), spec, params, after)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var list entryList
	var cursor []byte
	for e, err := range entries {
		if err != nil {
			http.Error(w, err.Error(), failureStatus(err))
			return
		}
		// Partitions can share a key, and a page must not end among them.
		if (len(list.Entries) >= browseRows || list.Read >= browseReads) && !bytes.Equal(e.Cursor, cursor) {
			list.Next = new(hex.EncodeToString(cursor))
			break
		}
		list.Read, cursor = list.Read+1, e.Cursor
		if key, value := decode(r.Context(), topic, e.Entry); strings.Contains(key.text, wanted) || strings.Contains(value.text, wanted) {
			list.Entries = append(list.Entries, entryView{clip(key.text), clip(value.text), key.hex, value.hex, e.Time, e.Partition, e.Until})
		}
	}
	writeJSON(w, list)
}
