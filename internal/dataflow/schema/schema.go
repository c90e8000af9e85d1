// Package schema describes the bytes that a serde writes, and compares two such descriptions.
//
// A description is one line: the encoding's name, and for JSON the form of its values, as in
//
//	JSON #1{id string, "unit-price" omitempty *float64, parts []#1}
//
// where * is a value that may be null, and #1 labels a form that is used again. It is empty for a
// serde that does not tell. A name can end in a slash and a fingerprint, for an encoding whose bytes
// differ with each version of a schema, though every version can be read.
package schema

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/freshet-go/freshet/internal/base/codec"
)

// form is what a Go type looks like in JSON. Forms can refer to each other in circles.
type form struct {
	// kind is one of the constants, or a scalar's name, such as "int32" or "time".
	kind      string
	length    int // of an array
	key, elem *form
	fields    []field
}

type field struct {
	name string
	// omit has the tag's options that leave the field out.
	omit []string
	form *form
}

const (
	object   = "object"
	list     = "list"
	array    = "array"
	mapping  = "map"
	nullable = "nullable"
	// custom has its own marshaller, so nothing is known of it. text has one that writes a string.
	custom   = "custom"
	text     = "text"
	anything = "any"
)

// Of describes a serde.
func Of(serde any) string {
	switch s := serde.(type) {
	case interface{ Format() (string, reflect.Type) }:
		name, t := s.Format()
		if t == nil {
			return name
		}
		if codec.IsOptional(t) { // Its null is Kafka's, and never reaches the serde.
			t = t.Field(0).Type
		}
		return name + " " + forms{}.of(t).String()
	case interface{ Unwrap() any }:
		return Of(s.Unwrap())
	}
	return ""
}

func (f *form) String() string {
	w := writer{uses: map[*form]int{}, labels: map[*form]int{}}
	w.count(f)
	w.write(f)
	return w.String()
}

// writer spells each form out once, so that a description grows no faster than its Go types.
type writer struct {
	strings.Builder
	uses, labels map[*form]int
}

func (w *writer) count(f *form) {
	if f == nil || (f.kind != object && f.elem == nil) {
		return
	}
	if w.uses[f]++; w.uses[f] == 1 {
		w.count(f.elem)
		for _, field := range f.fields {
			w.count(field.form)
		}
	}
}

var plainName = regexp.MustCompile(`^\w+$`)

func (w *writer) write(f *form) {
	if w.uses[f] > 1 {
		written := w.labels[f] > 0
		if !written {
			w.labels[f] = len(w.labels) + 1
		}
		if fmt.Fprint(w, "#", w.labels[f]); written {
			return
		}
	}
	switch f.kind {
	case nullable:
		w.WriteString("*")
	case list:
		w.WriteString("[]")
	case array:
		fmt.Fprintf(w, "[%d]", f.length)
	case mapping:
		w.WriteString("map[" + f.key.kind + "]")
	case object:
		w.WriteString("{")
		for i, field := range f.fields {
			if i > 0 {
				w.WriteString(", ")
			}
			name := field.name
			if !plainName.MatchString(name) {
				name = strings.ReplaceAll(strconv.Quote(name), " ", `\x20`) // A file's spacing may change.
			}
			w.WriteString(strings.Join(append([]string{name}, field.omit...), " ") + " ")
			w.write(field.form)
		}
		w.WriteString("}")
	default:
		w.WriteString(f.kind)
	}
	if f.elem != nil {
		w.write(f.elem)
	}
}
