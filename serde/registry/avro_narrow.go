package registry

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/avro"
)

// narrowing is the part of a writer's type that a reader's type can take.
//
// By Avro's rules, a symbol or a union's branch that the reader lacks fails only the records that use
// it. The codec refuses the whole schema. So it is given a schema without them, and each payload is
// rewritten to fit that.
type narrowing struct {
	writer, reader *shape
	// parts has one for each of the writer's. It is nil for a field that the reader lacks.
	parts []*narrowing
	// renumbered has the new index of each symbol or branch, or -1.
	renumbered []int64
	unreadable bool
}

// narrow returns a nil schema if no record can be read.
func narrow(writer *shape, reader *avro.Schema) (*narrowing, *avro.Schema) {
	wanted, err := newShape(reader.Root(), "", map[string]*shape{})
	if err != nil {
		return nil, nil
	}
	all := pairings{}
	root := all.pair(writer, wanted)
	for spreading := true; spreading; { // Types may be recursive.
		spreading = false
		for _, n := range all {
			if !n.unreadable && n.lacksParts() {
				n.unreadable, spreading = true, true
			}
		}
	}
	if root.unreadable {
		return nil, nil
	}
	text, _ := json.Marshal(root.declare(&declared{map[*narrowing]string{}, map[string]bool{}})) // It has only text and numbers.
	narrowed, err := avro.Parse(string(text), anyNames)
	if err != nil {
		return nil, nil
	}
	resolved, _ := avro.Resolve(narrowed, reader) // The caller has the first mismatch.
	return root, resolved
}

type pairings map[[2]*shape]*narrowing

func (all pairings) pair(w, r *shape) *narrowing {
	if w.kind != "union" {
		if r = matchOf(w, r); r == nil {
			return &narrowing{writer: w, unreadable: true}
		}
	}
	if n := all[[2]*shape{w, r}]; n != nil {
		return n
	}
	n := &narrowing{writer: w, reader: r, parts: make([]*narrowing, len(w.parts))}
	all[[2]*shape{w, r}] = n
	switch w.kind {
	case "union":
		for i, branch := range w.parts {
			n.parts[i] = all.pair(branch, r)
		}
	case "array", "map":
		for i, part := range w.parts {
			n.parts[i] = all.pair(part, r.parts[i])
		}
	case "record":
		for i, f := range r.node.Fields {
			at := slices.IndexFunc(w.node.Fields, func(written avro.SchemaField) bool {
				return written.Name == f.Name || slices.Contains(f.Aliases, written.Name)
			})
			if at >= 0 {
				n.parts[at] = all.pair(w.parts[at], r.parts[i])
			} else if !f.HasDefault {
				n.unreadable = true
			}
		}
	case "enum":
		n.unreadable = !slices.ContainsFunc(w.node.Symbols, n.knows)
	}
	return n
}

func (n *narrowing) knows(symbol string) bool {
	return n.reader.node.HasEnumDefault || slices.Contains(n.reader.node.Symbols, symbol)
}

func (n *narrowing) lacksParts() bool {
	if n.writer.kind == "union" {
		return !slices.ContainsFunc(n.parts, func(branch *narrowing) bool { return !branch.unreadable })
	}
	return slices.ContainsFunc(n.parts, func(part *narrowing) bool { return part != nil && part.unreadable })
}

var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"}, "string": {"bytes"}, "bytes": {"string"},
}

// matchOf returns r, or the branch of it, that reads w: the first of the same name, else of a like name,
// else by a promotion.
func matchOf(w, r *shape) *shape {
	choices := []*shape{r}
	if r.kind == "union" {
		choices = r.parts
	}
	name := avroName(w.node)
	short := name[strings.LastIndexByte(name, '.')+1:]
	sameType := func(c *shape) bool {
		return c.kind == w.kind && c.size == w.size && (w.kind == "record" || c.node.Type == w.node.Type)
	}
	called := func(c *shape, f func(string) bool) bool {
		return f(avroName(c.node)) || slices.ContainsFunc(c.node.Aliases, f)
	}
	for _, fits := range []func(*shape) bool{
		func(c *shape) bool { return sameType(c) && called(c, func(s string) bool { return s == name }) },
		func(c *shape) bool {
			return sameType(c) && (strings.HasSuffix(avroName(c.node), "."+short) || called(c, func(s string) bool { return s == short || c.node.Namespace+"."+s == name }))
		},
		func(c *shape) bool { return slices.Contains(promotions[w.node.Type], c.node.Type) },
	} {
		if at := slices.IndexFunc(choices, fits); at >= 0 {
			return choices[at]
		}
	}
	return nil
}

// declared has the named types so far, which take their readers' names.
type declared struct {
	names map[*narrowing]string
	taken map[string]bool
}

// declare returns the narrowed type as JSON's values, and renumbers its symbols or branches.
func (n *narrowing) declare(d *declared) any {
	if name, ok := d.names[n]; ok {
		return name
	}
	node := n.writer.node
	declaration := map[string]any{"type": node.Type}
	if node.LogicalType == "decimal" && node.Precision > 0 {
		declaration["logicalType"], declaration["precision"], declaration["scale"] = "decimal", node.Precision, node.Scale
	}
	if node.Name != "" {
		name := avroName(n.reader.node)
		if d.taken[name] {
			name = fmt.Sprint("again", len(d.names), ".", name) // A type matches in any namespace.
		}
		declaration["name"], d.names[n], d.taken[name] = name, name, true
		if !strings.Contains(name, ".") {
			declaration["namespace"], d.names[n] = "", "."+name // not that of the type around it
		}
	}
	kept := []any{}
	switch node.Type {
	case "union":
		n.renumbered = slices.Repeat([]int64{-1}, len(n.parts))
		for i, branch := range n.parts {
			if !branch.unreadable {
				kept = append(kept, branch.declare(d))
				n.renumbered[i] = int64(len(kept) - 1)
			}
		}
		return kept
	case "enum":
		n.renumbered = slices.Repeat([]int64{-1}, len(node.Symbols))
		for i, symbol := range node.Symbols {
			if n.knows(symbol) {
				n.renumbered[i], kept = int64(len(kept)), append(kept, symbol)
			}
		}
		declaration["symbols"] = kept
	case "record", "error":
		for i, part := range n.parts {
			if part != nil {
				kept = append(kept, map[string]any{"name": node.Fields[i].Name, "type": part.declare(d)})
			}
		}
		declaration["fields"] = kept
	case "array":
		declaration["items"] = n.parts[0].declare(d)
	case "map":
		declaration["values"] = n.parts[1].declare(d)
	case "fixed":
		declaration["size"] = node.Size
	}
	return declaration
}
