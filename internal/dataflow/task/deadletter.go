package task

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

const (
	// errorHeaders starts the names of the headers that Java adds.
	errorHeaders = "__streams.errors."
	// omittedHeader comes last in a letter that was too large, and lists what it lacks.
	omittedHeader = "freshet.errors.omitted"
	// maxErrorText bounds each text header, and shortErrorText the message of a letter with no trace.
	maxErrorText, shortErrorText = 4 << 10, 256
)

// deadLetter writes the fullest form of the input's letter that its topic takes.
func (t *Task) deadLetter(e *RecordError) {
	l := letter{Record: record.Record{Time: -1}, failure: e}
	if t.origin.raw != nil {
		l.Record = *t.origin.raw
	}
	limit, size := cmp.Or(t.DeadLetterBytes, t.maxSendBytes()), 0
	for form := range l.forms() {
		form.Topic, form.Partition, form.Origin = t.DeadLetterTopic, record.AnyPartition, t.Position()
		size = record.Size(form.Key, form.Value, form.Headers)
		// The broker's limit may be one that could not be read, or that has changed.
		if len(t.Rejected) > 0 && t.Rejected[RejectionOf(&form)] != nil {
			limit = min(limit, size-1)
		}
		if size <= limit {
			t.queue(form.TopicPartition, form.Key, form.Value, form.Headers, form.Time)
			return
		}
	}
	t.Fail(fmt.Errorf("the topic %s has no room for a dead letter of %d bytes, which gives only a position: raise its max.message.bytes: %w", t.DeadLetterTopic, size, e))
}

// letter is a failed record, or what is left of it.
type letter struct {
	record.Record
	failure *RecordError
	omitted []string
}

// detail is how much a letter says of its failure, beside the position.
type detail int

const (
	withTrace detail = iota
	withMessage
	positionOnly
)

// forms yields the letter whole, and then with less and less. The record's parts go largest first,
// and each only if leaving out the trace is not enough.
func (l letter) forms() iter.Seq[record.Outgoing] {
	return func(yield func(record.Outgoing) bool) {
		for more := true; more; more = l.omitLargest() {
			if !yield(l.form(withTrace)) || !yield(l.form(withMessage)) {
				return
			}
		}
		yield(l.form(positionOnly))
	}
}

// omitLargest reports false if nothing is left of the record.
func (l *letter) omitLargest() bool {
	key, value, headers := len(l.Key), len(l.Value), record.HeadersSize(l.Headers)
	switch largest := max(key, value, headers); largest {
	case 0:
		return false
	case value:
		l.Value, l.omitted = nil, append(l.omitted, "value")
	case headers:
		l.Headers, l.omitted = nil, append(l.omitted, "headers")
	default:
		l.Key, l.omitted = nil, append(l.omitted, "key")
	}
	return true
}

func (l *letter) form(d detail) record.Outgoing {
	e, headers, omitted := l.failure, slices.Clip(l.Headers), slices.Clip(l.omitted)
	add := func(name, text string, limit int) {
		headers = append(headers, serde.Header{Key: errorHeaders + name, Value: []byte(strings.ToValidUTF8(text[:min(len(text), limit)], "?"))})
	}
	switch d {
	case withTrace:
		trace := e.Error()
		if p, ok := errors.AsType[*codec.Panic](e.Err); ok {
			trace += "\n" + p.Stack
		}
		add("exception", fmt.Sprintf("%T", e.Err), maxErrorText)
		add("message", e.Err.Error(), maxErrorText)
		add("stacktrace", trace, maxErrorText)
	case withMessage:
		add("exception", fmt.Sprintf("%T", e.Err), shortErrorText)
		add("message", e.Err.Error(), shortErrorText)
		omitted = append(omitted, "stacktrace")
	case positionOnly:
		omitted = append(omitted, "stacktrace", "message", "exception")
	}
	var topic []byte
	if e.Topic != "" {
		topic = []byte(e.Topic)
	}
	headers = append(headers,
		serde.Header{Key: errorHeaders + "topic", Value: topic},
		serde.Header{Key: errorHeaders + "partition", Value: strconv.AppendInt(nil, int64(e.Partition), 10)},
		serde.Header{Key: errorHeaders + "offset", Value: strconv.AppendInt(nil, e.Offset, 10)},
	)
	if len(omitted) > 0 {
		headers = append(headers, serde.Header{Key: omittedHeader, Value: []byte(strings.Join(omitted, ","))})
	}
	return record.Outgoing{Key: l.Key, Value: l.Value, Headers: headers, Time: l.Time}
}
