package record_test

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/serde"
)

func TestSizeIsThatOfTheEncodedBatch(t *testing.T) {
	lengths := []int{-1, 0, 1, 57, 63, 64, 8191, 8192}
	field := func(n int) []byte {
		if n < 0 {
			return nil
		}
		return make([]byte, n)
	}
	for _, a := range lengths {
		for _, b := range lengths {
			for _, count := range []int{0, 1, 64} {
				r, headers := kmsg.Record{Key: field(a), Value: field(b)}, []serde.Header(nil)
				for range count {
					h := serde.Header{Key: string(field(b)), Value: field(a)}
					headers, r.Headers = append(headers, h), append(r.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
				}
				r.Length = int32(len(r.AppendTo(nil)) - 1)
				batch := kmsg.RecordBatch{Records: r.AppendTo(nil)}
				require.Len(t, batch.AppendTo(binary.BigEndian.AppendUint32(nil, 0)), record.Size(r.Key, r.Value, headers))
			}
		}
	}
}
