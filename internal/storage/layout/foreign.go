package layout

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/murmur3"
)

// Instruction tells a foreign key's task what to do with a subscription.
type Instruction byte

// The instructions, with Java's numbers.
const (
	Unsubscribe Instruction = iota
	UnsubscribeAndAnswer
	AlwaysAnswer
	AnswerOnMatch
)

const (
	noHash   = 0x80
	hashSeed = 104729
)

// RowHash identifies the value of the row that asked. The zero RowHash stands for no row.
type RowHash struct {
	Sum   [16]byte
	Valid bool
}

// HashRow returns Java's hash of an encoded value.
func HashRow(value []byte) RowHash {
	h := RowHash{Valid: true}
	first, second := murmur3.SeedSum128(hashSeed, hashSeed, value)
	binary.BigEndian.PutUint64(h.Sum[:], first)
	binary.BigEndian.PutUint64(h.Sum[8:], second)
	return h
}

func (h RowHash) flags(version byte) byte {
	if !h.Valid {
		return version | noHash
	}
	return version
}

func (h RowHash) append(dst []byte) []byte {
	if !h.Valid {
		return dst
	}
	return append(dst, h.Sum[:]...)
}

func readHash(r *heldReader, flags byte) (h RowHash) {
	if h.Valid = flags&noHash == 0; h.Valid {
		copy(h.Sum[:], r.take(len(h.Sum)))
	}
	return h
}

// Subscription is a row's message to the task that has its foreign key.
type Subscription struct {
	Instruction Instruction
	Hash        RowHash
	PrimaryKey  []byte
	// Partition is the row's, or negative if the sender did not say.
	Partition int32
}

// Append adds the subscription in Java's bytes.
func (s Subscription) Append(dst []byte) []byte {
	dst = s.Hash.append(append(dst, s.Hash.flags(1), byte(s.Instruction)))
	return binary.BigEndian.AppendUint32(append(dst, s.PrimaryKey...), uint32(s.Partition))
}

// ReadSubscription reads either of Java's versions. The result shares memory with data.
func ReadSubscription(data []byte) (Subscription, error) {
	r := heldReader{rest: data}
	flags := r.take(1)[0]
	s := Subscription{Instruction: Instruction(r.take(1)[0]), Partition: -1}
	s.Hash = readHash(&r, flags)
	switch version := flags &^ noHash; version {
	case 0:
		s.PrimaryKey = r.take(len(r.rest))
	case 1:
		s.PrimaryKey = r.take(len(r.rest) - 4)
		s.Partition = int32(r.int32())
	default:
		return s, fmt.Errorf("a foreign-key subscription has the unknown version %d", version)
	}
	if r.short || s.Instruction > AnswerOnMatch {
		return s, errors.New("this is not a foreign-key subscription")
	}
	return s, nil
}

// AppendResponse adds the answer to a subscription, in Java's bytes. A nil value is no match.
func AppendResponse(dst []byte, h RowHash, value []byte) []byte {
	return append(h.append(append(dst, h.flags(0))), value...)
}

// ReadResponse reads what AppendResponse wrote. An empty value is as a nil one.
func ReadResponse(data []byte) (h RowHash, value []byte, err error) {
	r := heldReader{rest: data}
	flags := r.take(1)[0]
	if h = readHash(&r, flags); r.short || flags&^noHash != 0 {
		return h, nil, errors.New("this is not a foreign-key response")
	}
	return h, r.rest, nil
}
