package conn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// refuseLookups hangs up on every search for a coordinator,
// and returns a function that gives the times at which they arrived.
func refuseLookups(cluster *kfake.Cluster) func() []time.Time {
	var mu sync.Mutex
	var times []time.Time
	cluster.ControlKey(int16(kmsg.FindCoordinator), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		mu.Lock()
		defer mu.Unlock()
		times = append(times, time.Now())
		return nil, errors.New("hang up"), true
	})
	return func() []time.Time {
		mu.Lock()
		defer mu.Unlock()
		return times
	}
}

func TestRetriesReachTheWire(t *testing.T) {
	cluster, brokers := fake(t)
	attempts := refuseLookups(cluster)
	cfg := settings(t, brokers, config.Map{"retries": 9, "consumer.retries": 3, "consumer.retry.backoff.ms": 50})
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKeys = []string{"group"}

	_, err := request.RequestWith(deadline(t), connect(t, cfg.MainConsumer(), conn.Env{}, kgo.AlwaysRetryEOF()))
	require.True(t, conn.Retriable(err), "%v", err)
	times := attempts()
	require.Len(t, times, 4)
	for i := range 3 {
		require.GreaterOrEqual(t, times[i+1].Sub(times[i]), 50*time.Millisecond)
	}
}

func TestExtremeSettingsStillGiveAClient(t *testing.T) {
	keys := []string{"request.timeout.ms", "metadata.max.age.ms", "connections.max.idle.ms", "retry.backoff.ms", "default.api.timeout.ms", "retries"}
	for _, n := range []int{0, 1<<31 - 1} {
		extreme := config.Map{"bootstrap.servers": "127.0.0.1:1,[::1]:1"}
		for _, key := range keys {
			extreme[key] = n
		}
		for _, view := range clientViews(settings(t, extreme)) {
			connect(t, view, conn.Env{})
		}
	}
}

func TestAViewWithoutBrokersIsRefused(t *testing.T) {
	_, err := conn.NewClient(config.View{}, conn.Env{}, "id")
	require.ErrorContains(t, err, "bootstrap.servers")
}

func TestRetriable(t *testing.T) {
	for err, want := range map[error]bool{
		context.DeadlineExceeded: true,
		os.ErrDeadlineExceeded:   true,
		io.EOF:                   true,
		io.ErrUnexpectedEOF:      true,
		&net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}: true,
		kerr.NotLeaderForPartition:                                     true,
		kgo.ErrRecordRetries:                                           true,

		context.Canceled:                               false,
		kgo.ErrClientClosed:                            false,
		kerr.SaslAuthenticationFailed:                  false,
		kerr.GroupAuthorizationFailed:                  false,
		kerr.OffsetOutOfRange:                          false,
		errors.New("other"):                            false,
		&os.PathError{Op: "open", Err: syscall.ENOENT}: false,
		fmt.Errorf("%w: %w", kgo.ErrRecordRetries, kerr.TopicAuthorizationFailed): false,
	} {
		require.Equal(t, want, conn.Retriable(fmt.Errorf("wrapped: %w", err)), "%v", err)
	}
	require.False(t, conn.Retriable(nil))
	require.NoError(t, conn.Explain(nil))
	require.Equal(t, io.EOF, conn.Explain(io.EOF))
}
