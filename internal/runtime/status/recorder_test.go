package status

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWorkIsOverdueFromItsOwnTimeoutUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecorder(slog.New(slog.DiscardHandler), Listeners{})
		overdue := func() string {
			what, since := r.Overdue()
			if what == "" {
				return ""
			}
			return what + " by " + time.Since(since).String()
		}
		committed, closed := r.Expect("a commit", time.Minute), r.Expect("a close", time.Hour)
		time.Sleep(59 * time.Second)
		assert.Empty(t, overdue())
		time.Sleep(time.Hour)
		assert.Equal(t, "a commit by 59m59s", overdue())
		committed()
		assert.Equal(t, "a close by 59s", overdue())
		closed()
		assert.Empty(t, overdue())
	})
}
