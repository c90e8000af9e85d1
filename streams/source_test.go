package streams_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func TestATaskWaitsForAnEmptyInputForMaxTaskIdle(t *testing.T) {
	b := streams.NewBuilder()
	streams.From(b, textTopic("a"), streams.AlsoFrom("b")).To(textTopic("out"))
	d := drive(t, b, testutil.Partitions(1), testutil.Settings(config.Map{config.MaxTaskIdleMs: time.Second}))
	out := testutil.Output(d, textTopic("out"))
	require.NoError(t, testutil.Input(d, textTopic("a")).SendAt("k", "second", ms(20)))
	require.NoError(t, d.Advance(900*time.Millisecond))
	assert.Empty(t, pairs(t, out))
	require.NoError(t, testutil.Input(d, textTopic("b")).SendAt("k", "first", ms(10)))
	assert.Equal(t, []string{"k=first"}, pairs(t, out))
	require.NoError(t, d.Advance(time.Second))
	assert.Equal(t, []string{"k=second"}, pairs(t, out))
}
