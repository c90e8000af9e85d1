package task

import "math"

// Access is how a task's processors have used a store so far. A topology does not say which of
// them only read it, and at-least-once commits need to know.
type Access struct {
	// LastWriter is the highest node that has written it, or -1.
	LastWriter int
	// FirstRead is its place among the stores in the order of their first reads, or math.MaxInt.
	FirstRead int
}

// Access returns the record of a store's use.
func (t *Task) Access(store string) *Access {
	a := t.accesses[store]
	if a == nil {
		a = &Access{LastWriter: -1, FirstRead: math.MaxInt}
		t.accesses[store] = a
	}
	return a
}

// Reads notes that the operator reads a store.
func (op *Op) Reads(a *Access) {
	if a.FirstRead == math.MaxInt {
		a.FirstRead = op.storesRead
		op.storesRead++
	}
}

// Writes notes that the operator writes a store.
func (op *Op) Writes(a *Access) { a.LastWriter = max(a.LastWriter, op.Node) }
