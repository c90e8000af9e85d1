package registry

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// Registries hold schemas that break Avro's specification, since Java lets a namespace have any
// characters, and passes over a default or a logical type that does not fit.
var anyNames = avro.WithLaxNames(nil)

// parseAvro parses a schema to write or read with. A default that does not fit counts as none.
func parseAvro(s schema) (*avro.Schema, error) { return parseLeniently(s, "default") }

// parseWriterAvro parses a schema that records were written with.
func parseWriterAvro(s schema) (*avro.Schema, error) {
	return parseLeniently(s, "logicalType", "default", "aliases", "order")
}

// parseLeniently parses s as it is, or else without the attributes named unused, and those named
// doubtful that are at fault.
func parseLeniently(s schema, doubtful string, unused ...string) (*avro.Schema, error) {
	var texts []string
	_ = s.eachReference(func(ref Reference) error {
		texts = append(texts, ref.Schema)
		return nil
	})
	texts = append(texts, s.text)
	parsed, fault := parseInOrder(texts)
	if fault == nil {
		return parsed, nil
	}
	fault = fmt.Errorf("invalid Avro schema: %w", fault)

	trees := make([]any, len(texts))
	var removed []attribute
	for i, text := range texts {
		d := json.NewDecoder(strings.NewReader(text))
		if d.UseNumber(); !json.Valid([]byte(text)) || d.Decode(&trees[i]) != nil {
			return nil, fault
		}
		eachObject(trees[i], func(object map[string]any) {
			if v, ok := object[doubtful]; ok {
				removed = append(removed, attribute{object, doubtful, v})
			}
			for _, name := range append(slices.Clip(unused), doubtful) {
				delete(object, name)
			}
		})
	}
	parses := func() bool {
		for i, tree := range trees {
			text, _ := json.Marshal(tree) // It came from JSON.
			texts[i] = string(text)
		}
		next, err := parseInOrder(texts, anyNames)
		if err == nil {
			parsed = next
		}
		return err == nil
	}
	if !parses() {
		return nil, fault
	}
	restore(removed, parses)
	return parsed, nil
}

func parseInOrder(texts []string, opts ...avro.SchemaOpt) (last *avro.Schema, err error) {
	var names avro.SchemaCache
	for _, text := range texts {
		if last, err = names.Parse(text, opts...); err != nil {
			return nil, err
		}
	}
	return last, nil
}

// eachObject visits the types and fields in a schema's JSON.
func eachObject(tree any, visit func(map[string]any)) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			eachObject(item, visit)
		}
	case map[string]any:
		visit(tree)
		for _, name := range []string{"type", "fields", "items", "values"} {
			eachObject(tree[name], visit)
		}
	}
}

type attribute struct {
	of    map[string]any
	name  string
	value any
}

// restore puts back the attributes with which the schema still parses, by halves.
func restore(removed []attribute, parses func() bool) {
	for _, a := range removed {
		a.of[a.name] = a.value
	}
	if len(removed) == 0 || parses() {
		return
	}
	for _, a := range removed {
		delete(a.of, a.name)
	}
	if half := len(removed) / 2; half > 0 {
		restore(removed[:half], parses)
		restore(removed[half:], parses)
	}
}
