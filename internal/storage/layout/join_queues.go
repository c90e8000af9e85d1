package layout

import (
	"fmt"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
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

// GraceBuffer returns the spec of the store for records that wait for a table. Its keys are a zero
// byte, a time, the record's key and a sequence number; its values are those of [Held].
func GraceBuffer(name string) *Spec {
	spec := checkedSpec(name, GraceBufferKind, func(key, value []byte) bool {
		h, ok := ReadHeld(value)
		return ok && h.New != nil && len(key) >= 13 && key[0] == 0 && key[1] < 0x80
	})
	spec.Timed = true
	return spec
}

// Subscriptions returns the spec of the store for the rows that refer to each foreign key. Its keys
// are the foreign key's length, that key and the primary key; its values are those of [Subscription].
func Subscriptions(name string) *Spec {
	return checkedSpec(name, SubscriptionsKind, func(_, value []byte) bool {
		_, err := ReadSubscription(value)
		return err == nil
	})
}
