package conn_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafkatest/secured"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
)

// loner is a group's only member, which stops once it has been assigned.
type loner struct{ stop context.CancelFunc }

func (loner) Report() group.Report                        { return group.Report{} }
func (l loner) Assigned(group.Identity, group.Assignment) { l.stop() }
func (loner) Balance(_ context.Context, _ int32, peers []group.Peer) (map[string]group.Assignment, error) {
	return map[string]group.Assignment{peers[0].MemberID: {}}, nil
}

// useEveryClient makes each of the project's clients do its first piece of work,
// and checks its outcome.
func useEveryClient(t *testing.T, topic string, check func(*testing.T, error), sources ...config.Source) {
	cfg := settings(t, append(sources, config.Map{"state.dir": t.TempDir(), "producer.linger.ms": 0})...)
	send := func(t *testing.T, transactional bool, more config.Map) error {
		own, err := config.NewProducer(append([]config.Source{more}, sources...)...)
		require.NoError(t, err)
		p, err := producer.New(own, producer.Logger(slog.New(slog.DiscardHandler)))
		require.NoError(t, err)
		defer func() { _ = p.Close(deadline(t)) }()
		if transactional {
			if err := p.InitTransactions(deadline(t)); err != nil {
				return err
			}
			require.NoError(t, p.Begin(deadline(t)))
		}
		if _, err = p.SendSync(deadline(t), producer.Record{Topic: topic, Key: []byte("k"), Value: []byte("v")}); err == nil && transactional {
			err = p.Commit(deadline(t))
		}
		return err
	}
	for name, use := range map[string]func(*testing.T) error{
		"producer":               func(t *testing.T) error { return send(t, false, nil) },
		"transactional producer": func(t *testing.T) error { return send(t, true, config.Map{"transactional.id": "test-txn"}) },
		"admin": func(t *testing.T) error {
			client, err := admin.New(cfg.Admin(), conn.Env{}, "")
			require.NoError(t, err)
			defer client.Close()
			return client.Create(deadline(t), admin.Spec{Name: topic, Partitions: 1, Replication: 1})
		},
		"group": func(t *testing.T) error {
			ctx, stop := context.WithCancel(deadline(t))
			defer stop()
			member, err := group.New(cfg.MainConsumer(), conn.Env{}, "", "test", loner{stop})
			require.NoError(t, err)
			defer member.Close()
			if err := member.Run(ctx); err != nil {
				return err
			}
			require.ErrorIs(t, ctx.Err(), context.Canceled)
			return member.Leave(deadline(t))
		},
		"fetch": func(t *testing.T) error {
			consumer, err := fetch.New(cfg.RestoreConsumer(), conn.Env{}, "", 1<<20)
			require.NoError(t, err)
			defer consumer.Close()
			ctx, stop := context.WithCancel(deadline(t))
			first := make(chan error, 1)
			consumer.Add(fetch.Subscription{TopicPartition: record.TopicPartition{Topic: topic}, Deliver: func(d fetch.Delivery) {
				if ctx.Err() == nil {
					first <- d.Err
					stop()
				}
			}})
			<-ctx.Done()
			require.Len(t, first, 1)
			return <-first
		},
		"global state": func(t *testing.T) error {
			manager, err := globalstate.New(cfg)
			require.NoError(t, err)
			defer manager.Close()
			_, err = globalstate.NewTable(manager, serde.NewTopic(topic, serde.String(), serde.String()))
			require.NoError(t, err)
			return manager.Load(deadline(t))
		},
	} {
		t.Run(name, func(t *testing.T) { check(t, use(t)) })
	}
}

func works(t *testing.T, err error) { require.NoError(t, err) }

// failsAtOnce wants the refusal itself, not a timeout that mentions it.
func failsAtOnce(want string) func(*testing.T, error) {
	return func(t *testing.T, err error) {
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.False(t, conn.Retriable(err), "%v", err)
	}
}

func TestEveryClientLogsIn(t *testing.T) {
	ca := secured.NewAuthority(t, "root")
	_, brokers := fake(t, serving(ca.Issue(t, "broker"), nil), kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
	login := config.Map{"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "p", "ssl.ca.pem": ca.ChainPEM()}
	t.Run("right", func(t *testing.T) { useEveryClient(t, "topic", works, brokers, login) })
	t.Run("wrong password", func(t *testing.T) {
		useEveryClient(t, "topic", failsAtOnce("check the user and password"), brokers, login, config.Map{"sasl.password": wrongPassword})
	})
	t.Run("wrong authority", func(t *testing.T) {
		useEveryClient(t, "topic", failsAtOnce("not trusted"), brokers, login, config.Map{"ssl.ca.pem": secured.NewAuthority(t, "other").ChainPEM()})
	})
}
