package conn_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
)

type lockedText struct {
	sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func TestAClosedConnectionIsNotBlamedOnSecurity(t *testing.T) {
	t.Parallel()
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata} {
		cluster, brokers := fake(t)
		cluster.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			return nil, errors.New("hang up"), true
		})
		var log lockedText
		client := connect(t, settings(t, brokers, config.Map{"retries": 1}).Admin(), conn.Env{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		err := conn.Explain(ask(t, client))
		require.ErrorContains(t, err, cluster.ListenAddrs()[0]+" closed the connection")
		require.True(t, conn.Retriable(err))
		log.Lock()
		require.NotRegexp(t, "SASL|TLS|security", err.Error()+log.text.String())
		log.Unlock()
	}
}

func TestAListenerShowsWhatTheClientLacks(t *testing.T) {
	for want, listener := range map[string][]kfake.Opt{
		"requires a login, by PLAIN or SCRAM-SHA-256": {kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p")},
		"expects TLS": {serving(secured.NewAuthority(t, "root").Issue(t, "broker"), nil)},
	} {
		_, brokers := fake(t, listener...)
		requireRefusal(t, ask(t, connect(t, settings(t, brokers).Admin(), conn.Env{})), want)
	}
}
