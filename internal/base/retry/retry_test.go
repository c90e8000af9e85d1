package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/retry"
)

var (
	errPassing = errors.New("passing")
	errBrief   = errors.New("brief")
	errFinal   = errors.New("final")
)

func retriable(err error) bool { return !errors.Is(err, errFinal) }

// run gives each attempt the next outcome, and the last one from then on. It returns when each began.
func run(ctx context.Context, p retry.Policy, outcomes ...error) (times []time.Duration, err error) {
	p.Retriable = retriable
	began := time.Now()
	err = p.Do(ctx, func() error {
		times = append(times, time.Since(began))
		return outcomes[min(len(times), len(outcomes))-1]
	})
	return times, err
}

func TestAttemptsAndWaits(t *testing.T) {
	const s = time.Second
	brief := func(err error) time.Duration { return map[error]time.Duration{errBrief: s / 4}[err] }
	for name, c := range map[string]struct {
		policy   retry.Policy
		outcomes []error
		times    []time.Duration
		want     error
	}{
		"success":         {retry.Policy{Wait: s}, []error{errPassing, errPassing, nil}, []time.Duration{0, s, 2 * s}, nil},
		"a final failure": {retry.Policy{Wait: s}, []error{errPassing, errFinal}, []time.Duration{0, s}, errFinal},
		"one attempt":     {retry.Policy{Wait: s, Attempts: 1}, []error{errPassing}, []time.Duration{0}, errPassing},
		"three attempts":  {retry.Policy{Wait: s, Attempts: 3}, []error{errPassing}, []time.Duration{0, s, 2 * s}, errPassing},
		"its own wait":    {retry.Policy{Wait: s, WaitAfter: brief}, []error{errBrief, errPassing, nil}, []time.Duration{0, s / 4, s + s/4}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var retries int64
				c.policy.OnRetry = func(_ error, attempt int64) { retries = attempt }
				times, err := run(t.Context(), c.policy, c.outcomes...)
				assert.Equal(t, c.want, err)
				assert.Equal(t, c.times, times)
				assert.EqualValues(t, len(times)-1, retries)
			})
		})
	}
}

func TestWaitsGrowUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		times, err := run(ctx, retry.Policy{Wait: time.Second, MaxWait: time.Minute}, errPassing)
		require.EqualError(t, err, "context deadline exceeded; last failure: passing")
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errPassing)
		assert.InDelta(t, time.Second, times[1], float64(time.Second/2))
		assert.InDelta(t, time.Minute, times[len(times)-1]-times[len(times)-2], float64(time.Minute/2))
	})
}

func TestAnEndedContextStillGetsOneAttempt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := run(ctx, retry.Policy{}, nil)
	require.NoError(t, err)
	times, err := run(ctx, retry.Policy{}, errFinal)
	assert.Len(t, times, 1)
	assert.Equal(t, &retry.Interrupted{Err: context.Canceled}, err)
}
