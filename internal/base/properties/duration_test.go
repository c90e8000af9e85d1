package properties

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"PT6H": 6 * time.Hour, "P2D": 48 * time.Hour, "p1dt1h2m3.5s": 25*time.Hour + 123500*time.Millisecond, "PT0,25S": time.Second / 4, "PT0S": 0, "90m": 90 * time.Minute,
	} {
		got, ok := ParseDuration(text)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "P", "PT", "P1M", "P1W", "PT-1H", "-1h", "6", "P213504D", "P106751DT24H", "PT99999999999H"} {
		_, ok := ParseDuration(text)
		assert.False(t, ok, text)
	}
}
