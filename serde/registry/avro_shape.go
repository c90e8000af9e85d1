package registry

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

const (
	maxAvroDepth = 1000
	// freeItems is how many more array and map items than bytes a payload may have. Only items
	// such as null take no bytes.
	freeItems = 4096
	// maxBlocks bounds the pieces of one array, which the codec copies anew for each. Kafka's
	// serializers write one.
	maxBlocks = 100
)

var errShape = errors.New("the payload is damaged or cut short")

// shape is the layout of an Avro type. The codec makes room for the items that an array claims
// before it reads them, so nested claims could multiply a small payload into gigabytes. Walking
// the shape first, which allocates nothing, shows that the items are there.
type shape struct {
	node  *avro.SchemaNode
	kind  string
	size  int64    // of a type of constant size
	parts []*shape // a record's fields, a union's branches, or what makes one item
}

func newShape(n *avro.SchemaNode, namespace string, named map[string]*shape) (*shape, error) {
	s := &shape{node: n, kind: n.Type}
	if n.Name != "" {
		name := avroName(n)
		named[name], namespace = s, name[:strings.LastIndexByte(name, '.')+1]
	}
	var parts []*avro.SchemaNode
	switch n.Type {
	case "null", "boolean", "float", "double", "fixed":
		s.kind, s.size = "fixed", map[string]int64{"boolean": 1, "float": 4, "double": 8, "fixed": int64(n.Size)}[n.Type]
	case "int", "long", "enum", "string", "bytes":
	case "array":
		parts = append(parts, n.Items)
	case "map":
		parts = append(parts, &avro.SchemaNode{Type: "string"}, n.Values)
	case "union":
		for i := range n.Branches {
			parts = append(parts, &n.Branches[i])
		}
	case "record", "error":
		s.kind = "record"
		for i := range n.Fields {
			parts = append(parts, &n.Fields[i].Type)
		}
	default:
		if s = cmp.Or(named[namespace+n.Type], named[strings.TrimPrefix(n.Type, ".")]); s == nil {
			return nil, fmt.Errorf("unknown Avro type %q", n.Type)
		}
	}
	for _, part := range parts {
		inner, err := newShape(part, namespace, named)
		if err != nil {
			return nil, err
		}
		s.parts = append(s.parts, inner)
	}
	return s, nil
}

func (s *shape) check(payload []byte) error {
	w := walker{rest: payload, items: int64(len(payload)) + freeItems}
	w.value(s, 0)
	return w.err
}

type walker struct {
	rest  []byte
	items int64 // that may still be claimed
	err   error
}

func (w *walker) value(s *shape, depth int) {
	switch {
	case w.err != nil:
	case depth > maxAvroDepth:
		w.err = fmt.Errorf("the value nests deeper than %d levels", maxAvroDepth)
	case s.kind == "fixed":
		w.skip(s.size)
	case s.kind == "string", s.kind == "bytes":
		w.skip(w.long())
	case s.kind == "record":
		w.parts(s, depth)
	case s.kind == "union":
		if branch := w.long(); branch >= 0 && branch < int64(len(s.parts)) {
			w.value(s.parts[branch], depth+1)
		} else {
			w.err = errShape
		}
	case s.kind == "array", s.kind == "map":
		w.blocks(s, depth)
	default:
		w.long()
	}
}

func (w *walker) parts(s *shape, depth int) {
	for _, part := range s.parts {
		w.value(part, depth+1)
	}
}

func (w *walker) blocks(s *shape, depth int) {
	blocks := 0
	for count := w.long(); count != 0 && w.err == nil; count = w.long() {
		if blocks++; blocks > maxBlocks && s.kind == "array" {
			w.err = fmt.Errorf("an array comes in more than %d blocks", maxBlocks)
			return
		}
		if count < 0 { // the block's size follows, which may lie too
			count = -count
			w.long()
		}
		if count < 0 || count > w.items {
			w.err = errors.New("the payload claims more items than it can hold")
			return
		}
		for w.items -= count; count > 0 && w.err == nil; count-- {
			w.parts(s, depth)
		}
	}
}

func (w *walker) long() int64 {
	v, size := binary.Varint(w.rest)
	if size <= 0 {
		w.err = cmp.Or(w.err, errShape)
		return 0
	}
	w.rest = w.rest[size:]
	return v
}

func (w *walker) skip(size int64) {
	if size < 0 || size > int64(len(w.rest)) {
		w.err = errShape
		return
	}
	w.rest = w.rest[size:]
}
