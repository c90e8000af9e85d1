package layout

import "github.com/freshet-go/freshet/serde"

// Deferred is a record that waits for its operator's release to end. A nil key or value is null.
type Deferred struct {
	Side       byte
	Key, Value []byte
	Time       int64
	Headers    []serde.Header
}

// DeferredArea is where a join's store keeps such records. To Java and earlier releases they are
// ordinary entries, with a time that never comes.
type DeferredArea struct {
	// Prefix and a u64 number make a key.
	Prefix []byte
	wrap   func(inner []byte) []byte
	unwrap func(entry []byte) []byte
}

const (
	never        = "\x7f\xff\xff\xff\xff\xff\xff\xff"
	deferredName = "\xfffreshet.deferred"
)

// UnmatchedDeferrals returns the area in a store of [Unmatched].
func UnmatchedDeferrals() DeferredArea {
	return DeferredArea{
		Prefix: []byte(never + "\x01" + deferredName),
		wrap:   func(inner []byte) []byte { return AppendParked(nil, nil, 1, Parked{Value: inner}) },
		unwrap: func(entry []byte) []byte { list, _ := ReadParked(entry); return list[0].Value },
	}
}

// GraceDeferrals returns the area in a store of [GraceBuffer].
func GraceDeferrals() DeferredArea {
	return DeferredArea{
		Prefix: []byte("\x00" + never + deferredName),
		wrap:   func(inner []byte) []byte { return (&Held{New: inner}).Append(nil) },
		unwrap: func(entry []byte) []byte { h, _ := ReadHeld(entry); return h.New },
	}
}

// Entry returns the value that stands for a record.
func (a DeferredArea) Entry(r Deferred) []byte {
	return a.wrap((&Held{Time: r.Time, Headers: r.Headers, Old: r.Key, New: r.Value, Since: int64(r.Side)}).Append(nil))
}

// Read undoes Entry. The result shares memory with entry.
func (a DeferredArea) Read(entry []byte) Deferred {
	h, _ := ReadHeld(a.unwrap(entry))
	return Deferred{Side: byte(h.Since), Key: h.Old, Value: h.New, Time: h.Time, Headers: h.Headers}
}
