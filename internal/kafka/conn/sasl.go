package conn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

func builtInMechanism(view config.View, env Env) (sasl.Mechanism, error) {
	login, err := security.ParseLogin(view)
	if err != nil {
		return nil, err
	}
	scramAuth := scram.Auth{User: login.User, Pass: login.Password, IsToken: login.Delegated}
	switch login.Mechanism {
	case security.Plain:
		return plain.Auth{User: login.User, Pass: login.Password}.AsMechanism(), nil
	case security.Scram256:
		return scramAuth.AsSha256Mechanism(), nil
	case security.Scram512:
		return scramAuth.AsSha512Mechanism(), nil
	}
	tokens, err := env.Tokens.For(login, env.Logger)
	if err != nil {
		return nil, err
	}
	return &bearer{tokens: tokens, extensions: login.Extensions}, nil
}

// bearer is one client's OAUTHBEARER. It never offers a refused token again. As a hook, it keeps the
// token fresh while the client is open.
type bearer struct {
	tokens     *security.Tokens
	extensions map[string]string
	release    func()
}

func (*bearer) Name() string { return security.OAuthBearer }

// OnNewClient implements [kgo.HookNewClient].
func (b *bearer) OnNewClient(*kgo.Client) { b.release = sync.OnceFunc(b.tokens.KeepFresh()) }

// OnClientClosed implements [kgo.HookClientClosed].
func (b *bearer) OnClientClosed(*kgo.Client) { b.release() }

func (b *bearer) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	token, err := b.tokens.Token(ctx)
	if err != nil {
		return nil, nil, err
	}
	inner, first, err := oauth.Auth{Token: token, Extensions: b.extensions}.AsMechanism().Authenticate(ctx, host)
	return session(func(challenge []byte) (bool, []byte, error) {
		if len(challenge) > 0 { // success is an empty challenge
			b.tokens.Forget(token)
		}
		return inner.Challenge(challenge)
	}), first, err
}

type session func(challenge []byte) (done bool, response []byte, err error)

func (s session) Challenge(challenge []byte) (bool, []byte, error) { return s(challenge) }

// watchedLogin recognises brokers that refuse a login by closing the connection,
// which franz-go would retry as an outage. One such close may be a restart;
// several in a row, each after an answered handshake, are a refusal.
//
// It hides a mechanism's Close method on purpose: the user's mechanism is shared
// by all clients, and outlives each.
type watchedLogin struct {
	sasl.Mechanism

	mu         sync.Mutex
	hangUps    int
	lastHangUp time.Time
}

const hangUpsToRefuse = 3

// OnBrokerRead implements [kgo.HookBrokerRead].
func (w *watchedLogin) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, readWait, timeToRead time.Duration, err error) {
	if key != int16(kmsg.SASLAuthenticate) || !errors.Is(err, io.EOF) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// Logins that one crash cut short together count once.
	if now := time.Now(); now.Add(-readWait - timeToRead).After(w.lastHangUp) {
		w.hangUps++
		w.lastHangUp = now
	}
}

func (w *watchedLogin) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	if w.refused() {
		return nil, nil, &securityError{message: fmt.Sprintf("broker %s closes the connection at each %s login: %s", host, w.Name(), checkCredentials)}
	}
	inner, first, err := w.Mechanism.Authenticate(ctx, host)
	return session(func(challenge []byte) (bool, []byte, error) {
		done, response, err := inner.Challenge(challenge)
		if done && err == nil {
			w.mu.Lock()
			w.hangUps = 0
			w.mu.Unlock()
		}
		return done, response, err
	}), first, err
}

// refused lets every other login through, so that a client that is kept can recover.
func (w *watchedLogin) refused() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hangUps < hangUpsToRefuse {
		return false
	}
	w.hangUps = hangUpsToRefuse - 1
	return true
}
