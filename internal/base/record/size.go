package record

import (
	"math/bits"

	"github.com/freshet-go/freshet/serde"
)

const (
	// batchHeader includes the length that a request puts before a batch.
	batchHeader = 4 + 61
	// firstRecord is the attributes of a batch's first record, and its time and offset, which are relative.
	firstRecord = 3
)

// Size returns the bytes of an uncompressed batch with only this record. That is what counts against
// max.request.size and max.message.bytes.
func Size(key, value []byte, headers []serde.Header) int {
	body := firstRecord + prefixed(len(key)) + prefixed(len(value)) + varintSize(len(headers)) + HeadersSize(headers)
	return batchHeader + prefixed(body)
}

// HeadersSize returns the bytes that headers add to a record.
func HeadersSize(headers []serde.Header) (n int) {
	for _, h := range headers {
		n += prefixed(len(h.Key)) + prefixed(len(h.Value))
	}
	return n
}

// prefixed is the size of n bytes after their length. A null's length takes as much as 0 does.
func prefixed(n int) int { return varintSize(n) + n }

func varintSize(n int) int { return (bits.Len(uint(n)<<1|1) + 6) / 7 }
