package store

import (
	"encoding/binary"
	"fmt"

	"github.com/freshet-go/freshet/internal/record"
	"github.com/freshet-go/freshet/internal/state"
)

// checked is a key-value layout whose records an operator takes apart, so a replay checks them.
type checked struct {
	keyValue
	kind  string
	valid func(key, value []byte) bool
}

func checkedSpec(name, kind string, valid func(key, value []byte) bool) *Spec {
	return &Spec{Name: name, Kind: kind, NoCache: true, NewFormat: func() Format { return checked{kind: kind, valid: valid} }}
}

func (c checked) Apply(p *state.Partition, r *record.Record) error {
	if r.Key != nil && r.Value != nil && !c.valid(r.Key, r.Value) {
		return fmt.Errorf("this is not an entry of a %s store: if the store's kind has changed, give it a new name", c.kind)
	}
	return c.keyValue.Apply(p, r)
}

// Unmatched returns the spec of the store for a stream join's records that have no partner yet.
// Its keys are a time, a side and the record's key; its values are lists.
func Unmatched(name string) *Spec {
	return checkedSpec(name, "join-unmatched", func(key, value []byte) bool {
		_, ok := ReadUnmatched(value)
		return ok && len(key) >= 9 && key[0] < 0x80 && key[8] <= 1
	})
}

// AppendUnmatched adds a side's value to a list, which may be empty, in place.
func AppendUnmatched(list []byte, side byte, value []byte) []byte {
	if len(list) == 0 {
		list = append(list, 1, 0, 0, 0, 0)
	}
	binary.BigEndian.PutUint32(list[1:], binary.BigEndian.Uint32(list[1:])+1)
	return append(append(binary.BigEndian.AppendUint32(list, uint32(1+len(value))), side), value...)
}

// ReadUnmatched returns the values in a list, which share its memory.
func ReadUnmatched(list []byte) (values [][]byte, ok bool) {
	r := heldReader{rest: list}
	if r.take(1)[0] != 1 {
		return nil, false
	}
	for n := r.int32(); n > 0; n-- {
		item := r.optional()
		if r.short || len(item) == 0 {
			return nil, false
		}
		values = append(values, item[1:])
	}
	return values, !r.short && len(r.rest) == 0
}

// GraceBuffer returns the spec of the store for records that wait for a table. Its keys are a zero
// byte, a time, the record's key and a sequence number; its values are those of [Held].
func GraceBuffer(name string) *Spec {
	return checkedSpec(name, "join-buffer", func(key, value []byte) bool {
		h, ok := ReadHeld(value)
		return ok && h.New != nil && len(key) >= 13 && key[0] == 0 && key[1] < 0x80
	})
}

// Subscriptions returns the spec of the store for the rows that refer to each foreign key. Its keys
// are the foreign key's length, that key and the primary key; its values are those of [Subscription].
func Subscriptions(name string) *Spec {
	return checkedSpec(name, "subscriptions", func(_, value []byte) bool {
		_, err := ReadSubscription(value)
		return err == nil
	})
}
