package registry

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
)

// rewrite returns a payload for the narrowed schema. The writer's shape must have checked it.
func (n *narrowing) rewrite(payload []byte) ([]byte, error) {
	w := rewriter{walker{rest: payload, items: math.MaxInt64}, make([]byte, 0, len(payload))}
	w.copy(n)
	return append(w.out, w.rest...), w.err
}

type rewriter struct {
	walker
	out []byte
}

func (w *rewriter) copy(n *narrowing) {
	switch kind := n.writer.kind; {
	case w.err != nil:
	case kind == "record":
		w.copyParts(n)
	case kind == "enum":
		w.renumber(n, func(at int64) string { return fmt.Sprintf("the symbol %.100q", n.writer.node.Symbols[at]) })
	case kind == "union":
		describe := func(at int64) string {
			branch := n.writer.parts[at].node
			return fmt.Sprintf("the union's branch %.100q", cmp.Or(avroName(branch), branch.Type))
		}
		if at := w.renumber(n, describe); w.err == nil {
			w.copy(n.parts[at])
		}
	case kind == "array", kind == "map":
		for count := int64(-1); count != 0 && w.err == nil; {
			if count = w.long(); count < 0 {
				count = -count
				w.long() // The block's size may change.
			}
			w.out = binary.AppendVarint(w.out, count)
			for range count {
				w.copyParts(n)
			}
		}
	default:
		start := w.rest
		w.value(n.writer, 0)
		w.out = append(w.out, start[:len(start)-len(w.rest)]...)
	}
}

func (w *rewriter) copyParts(n *narrowing) {
	for i, part := range n.parts {
		if part != nil {
			w.copy(part)
		} else {
			w.value(n.writer.parts[i], 0)
		}
	}
}

// renumber copies the index of a symbol or branch, and returns the writer's.
func (w *rewriter) renumber(n *narrowing, describe func(int64) string) int64 {
	at := w.long()
	switch {
	case at < 0 || at >= int64(len(n.renumbered)):
		w.err = errShape
	case n.renumbered[at] < 0:
		w.err = fmt.Errorf("the record uses %s, which that cannot read", describe(at))
	default:
		w.out = binary.AppendVarint(w.out, n.renumbered[at])
	}
	return at
}
