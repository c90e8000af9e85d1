package task

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHotKeyIsFoundInFewSamples(t *testing.T) {
	var s keySampler
	var samples int
	hot := []byte(strings.Repeat("€", 100))
	// Ten seconds of a regular pattern, which a fixed gap would misjudge.
	for i := range 1_000_000 {
		if s.skip--; s.skip < 0 {
			key := hot
			if samples++; i%2 == 0 {
				key = []byte(strconv.Itoa(i))
			}
			s.sample(key, int64(i/100))
		}
	}
	require.Len(t, s.hot, 1)
	assert.Equal(t, strings.Repeat("€", 42), s.hot[0].Key)
	assert.InDelta(t, 0.5, s.hot[0].Share, 0.25)
	assert.Less(t, samples, 5000)

	// The input slows down, and has no hot key any more.
	s.slowDown(60_000)
	for i := range roundSamples {
		require.Zero(t, s.skip)
		s.sample([]byte(strconv.Itoa(i)), 60_000)
	}
	assert.Empty(t, s.hot)
}
