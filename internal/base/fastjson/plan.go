// Package fastjson is a short cut through encoding/json for common types and ordinary text.
//
// It never reports an error or decides a doubtful case. A part of a type that it does not know
// goes to encoding/json on its own, and on anything odd in a value or text it gives up, so that
// encoding/json does the whole again. Results and errors are therefore encoding/json's.
package fastjson

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

// maxDepth is the nesting at which the short cut gives up. encoding/json has its own limit and
// finds cycles.
const maxDepth = 100

type kind uint8

const (
	kindOther kind = iota // left to encoding/json
	kindBool
	kindInt
	kindUint
	kindFloat
	kindString
	kindTime
	kindBytes
	kindPointer
	kindSlice
	kindStruct
)

// plan says how to read and write one type.
type plan struct {
	kind   kind
	typ    reflect.Type
	size   uintptr
	elem   *plan          // of a pointer or slice
	fields []field        // of a struct, in order
	exact  map[string]int // index in fields, by name
	folded map[string]int // the same by lower-case name; the first field wins
}

type field struct {
	*plan
	name      string
	key       string // ,"name":
	lead      lead
	offset    uintptr
	omitEmpty bool
	omitZero  bool
	// once is the field's bit if a second value would merge with the first, not replace it.
	once uint64
}

type compiler struct {
	plans map[reflect.Type]*plan
	// unsafeToSplit is set by a type that encoding/json treats differently as a part and alone.
	unsafeToSplit bool
}

func compile(t reflect.Type) *plan {
	c := compiler{plans: map[reflect.Type]*plan{}}
	if p := c.plan(t); !c.unsafeToSplit {
		return p
	}
	return &plan{typ: t}
}

func (c *compiler) plan(t reflect.Type) *plan {
	if p := c.plans[t]; p != nil {
		return p
	}
	p := &plan{typ: t, size: t.Size()}
	c.plans[t] = p
	switch k := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		p.kind = kindTime
	case k == reflect.Pointer && t.Name() != "", t.Name() == "" && hasMethods(t):
		c.unsafeToSplit = true
	case t == reflect.TypeFor[json.Number](), hasMethods(t):
	case k == reflect.Bool:
		p.kind = kindBool
	case k >= reflect.Int && k <= reflect.Int64:
		p.kind = kindInt
	case k >= reflect.Uint && k <= reflect.Uintptr:
		p.kind = kindUint
	case k == reflect.Float32, k == reflect.Float64:
		p.kind = kindFloat
	case k == reflect.String:
		p.kind = kindString
	case k == reflect.Pointer:
		p.kind, p.elem = kindPointer, c.plan(t.Elem())
	case k == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		p.kind = kindBytes
	case k == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		p.kind, p.elem = kindSlice, c.plan(t.Elem())
	case k == reflect.Struct:
		p.exact, p.folded = map[string]int{}, map[string]int{}
		if c.addFields(p, t, 0) && p.markMerging() {
			p.kind = kindStruct
		}
	}
	return p
}

func hasMethods(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.Unmarshaler](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}, reflect.PointerTo(t).Implements)
}

// addFields adds t's fields to p, and reports whether all follow the simple rules.
func (c *compiler) addFields(p *plan, t reflect.Type, offset uintptr) bool {
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		switch {
		case tag == "-", !sf.IsExported() && !sf.Anonymous:
		case sf.Anonymous:
			if tag != "" || sf.Type.Kind() != reflect.Struct || !c.addFields(p, sf.Type, offset+sf.Offset) {
				return false
			}
		case !c.addField(p, sf, tag, offset):
			return false
		}
	}
	return true
}

func (c *compiler) addField(p *plan, sf reflect.StructField, tag string, offset uintptr) bool {
	options := strings.Split(tag, ",")
	f := field{plan: c.plan(sf.Type), name: options[0], offset: offset + sf.Offset}
	if options = options[1:]; f.name == "" {
		f.name = sf.Name
	}
	f.key = `,"` + f.name + `":`
	if f.lead = newLead(f.key); len(p.fields) == 0 {
		f.lead = newLead("{" + f.key[1:])
	}
	f.omitEmpty, f.omitZero = slices.Contains(options, "omitempty"), slices.Contains(options, "omitzero")

	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.$@:/ "
	if _, taken := p.exact[f.name]; taken || strings.Trim(f.name, plain) != "" || slices.Contains(options, "string") {
		return false
	}
	if zeroer := reflect.TypeFor[interface{ IsZero() bool }](); f.omitZero && f.kind != kindTime &&
		(sf.Type.Implements(zeroer) || reflect.PointerTo(sf.Type).Implements(zeroer)) {
		return false
	}
	p.exact[f.name] = len(p.fields)
	if _, taken := p.folded[strings.ToLower(f.name)]; !taken {
		p.folded[strings.ToLower(f.name)] = len(p.fields)
	}
	p.fields = append(p.fields, f)
	return true
}

// markMerging gives out the once bits, and reports whether there were enough.
func (p *plan) markMerging() bool {
	bit := uint64(1)
	for i := range p.fields {
		if f := &p.fields[i]; f.kind < kindBool || f.kind > kindTime {
			if bit == 0 {
				return false
			}
			f.once, bit = bit, bit<<1
		}
	}
	return true
}
