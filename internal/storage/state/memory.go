package state

import (
	"bytes"

	"github.com/tidwall/btree"
)

// tree holds the committed data of a partition in memory. A published tree never changes: a commit
// works on a copy, which shares the nodes that it does not touch.
type tree = btree.BTreeG[item]

// treeOf returns nil if nothing is committed.
func treeOf(v *view) *tree {
	t, _ := v.tree.(*tree)
	return t
}

type item struct{ key, value []byte }

func (it item) bytes() int64 {
	const overhead = 72 // the item, in a node that is two thirds full
	return int64(len(it.key)+len(it.value)) + overhead
}

// applyToTree makes v show a layer's writes.
func applyToTree(v *view, l *layer) {
	var t *tree
	before := treeOf(v)
	if before == nil {
		less := func(a, b item) bool { return bytes.Compare(a.key, b.key) < 0 }
		t = btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})
	} else {
		t = before.Copy()
	}
	var hint btree.PathHint
	remove := func(key []byte) {
		if old, ok := t.DeleteHint(item{key: key}, &hint); ok {
			v.treeBytes -= old.bytes()
		}
	}
	for _, s := range l.spans {
		if before == nil {
			break
		}
		before.Ascend(item{key: s.from}, func(it item) bool {
			within := below(it.key, s.to)
			if within {
				remove(it.key)
			}
			return within
		})
	}
	for r := range l.sorted() {
		key := l.key(r)
		value, ok := l.value(r)
		if !ok {
			remove(key)
			continue
		}
		both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
		it := item{key: both[:len(key):len(key)], value: both[len(key):]}
		v.treeBytes += it.bytes()
		if old, ok := t.SetHint(it, &hint); ok {
			v.treeBytes -= old.bytes()
		}
	}
	v.tree = t
}

// treeCursor is the cursor of a partition in memory.
type treeCursor struct {
	span
	iter    btree.IterG[item]
	reverse bool
	probe   []byte
}

func (c *treeCursor) get(v *view, key []byte) ([]byte, bool) {
	if v.tree == nil {
		return nil, false
	}
	c.probe = append(c.probe[:0], key...)
	it, ok := treeOf(v).Get(item{key: c.probe})
	return it.value, ok
}

func (c *treeCursor) start(v *view, from, to []byte, reverse bool) (key, value []byte, ok bool) {
	if v.tree == nil {
		return nil, nil, false
	}
	c.span, c.reverse = span{from, to}, reverse
	c.iter = treeOf(v).Iter()
	switch {
	case !reverse:
		return c.current(c.iter.Seek(item{key: from}))
	case to != nil && c.iter.Seek(item{key: to}):
		return c.current(c.iter.Prev())
	}
	return c.current(c.iter.Last())
}

func (c *treeCursor) step() (key, value []byte, ok bool) {
	if c.reverse {
		return c.current(c.iter.Prev())
	}
	return c.current(c.iter.Next())
}

func (c *treeCursor) current(valid bool) (key, value []byte, ok bool) {
	if !valid {
		return nil, nil, false
	}
	it := c.iter.Item()
	if c.reverse {
		return it.key, it.value, bytes.Compare(it.key, c.from) >= 0
	}
	return it.key, it.value, below(it.key, c.to)
}

func (c *treeCursor) finish() { c.iter = btree.IterG[item]{} }

func (c *treeCursor) err() error { return nil }
