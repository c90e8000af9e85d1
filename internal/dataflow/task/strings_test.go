package task

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestShortStringsOutliveTheirBytesAndEachOther(t *testing.T) {
	var s shortStrings
	var got, want []string
	for i := range 500 {
		data := bytes.Repeat([]byte{byte(i)}, i*7%(2*maxShortString))
		got, want = append(got, s.of(data)), append(want, string(data))
		clear(data)
	}
	assert.Equal(t, want, got)
}
