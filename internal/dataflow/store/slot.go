package store

import (
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Slot holds a row that was read in order to be replaced. Its Value is zero unless it is Found.
type Slot struct {
	Row[task.Ref]
	own   task.Ref
	entry *entry
	lent  bool // Value is the entry's own variable
}

// NewSlot returns a slot that can be loaded again and again.
func (r *Store) NewSlot() *Slot { return &Slot{own: r.Values.New()} }

// Load reads a row for an aggregate. The caller may change what the value refers to, and must then
// either Save it or report a failure to the error policy. Once it has assigned to the variable
// itself it must Save, unless it has called Detach.
func (r *Store) Load(s *Slot, key []byte) {
	if r.cache != nil {
		r.cache.lend(r.cache.load(key), s)
		return
	}
	s.Value = s.own
	if s.Time, s.Found = r.stored(key, layout.Latest, s.own); !s.Found {
		r.Values.Clear(s.own)
	}
}

// Locate is Load for a caller that will Clear or Replace the row unseen.
func (r *Store) Locate(s *Slot, key []byte) {
	if r.cache != nil {
		s.entry = r.cache.load(key)
	}
}

// Detach gives the slot a variable that can be assigned to without any effect until Save.
func (r *Store) Detach(s *Slot) {
	if s.lent {
		r.Values.Copy(s.own, s.Value)
		s.Value, s.lent = s.own, false
	}
}

// Clear empties the slot, without any effect until Save.
func (r *Store) Clear(s *Slot) {
	r.Values.Clear(s.own)
	s.Replace(Row[task.Ref]{Value: s.own})
}

// Replace gives the slot another row, whose value stays in the caller's variable.
func (s *Slot) Replace(row Row[task.Ref]) { s.Row, s.lent = row, false }

// Save writes a slot back, as Put does, but takes over its value.
func (r *Store) Save(k task.Ref, key []byte, s *Slot) {
	if r.cache == nil {
		r.Put(k, key, s.Row)
	} else {
		r.cache.write(s.entry, s.Row, true, s.lent)
	}
}
