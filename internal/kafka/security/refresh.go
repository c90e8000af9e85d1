package security

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// SharedTokens gives all logins with equal settings one source of tokens. The zero value is ready,
// and nil shares nothing.
type SharedTokens struct{ sources sync.Map }

// For returns the source for a login. logger may be nil.
func (s *SharedTokens) For(l *Login, logger *slog.Logger) (*Tokens, error) {
	if s == nil {
		return l.Tokens(logger)
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", l.User, l.Password, l.oauth))
	source, ok := s.sources.Load(key)
	if !ok {
		fresh, err := l.Tokens(logger)
		if err != nil {
			return nil, err
		}
		source, _ = s.sources.LoadOrStore(key, fresh)
	}
	return source.(*Tokens), nil
}

// refresher renews a token between logins, so that an outage of the endpoint never begins with a
// token at its end. The mutex of its Tokens guards it.
type refresher struct {
	users  int
	timer  *time.Timer
	cancel context.CancelFunc
}

// KeepFresh has the token renewed whenever it is due, until every caller has called stop, once.
func (t *Tokens) KeepFresh() (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.refresher == nil {
		ctx, cancel := context.WithCancel(context.Background())
		t.refresher = &refresher{cancel: cancel, timer: time.AfterFunc(time.Hour, func() { t.refresh(ctx) })}
		t.schedule()
	}
	r := t.refresher
	r.users++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if r.users--; r.users == 0 {
			r.timer.Stop()
			r.cancel()
			t.refresher = nil
		}
	}
}

func (t *Tokens) refresh(ctx context.Context) {
	_, _ = t.Token(ctx) // A failure is logged, or kept for the next login.
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.renewing == nil {
		t.schedule()
	}
}

// schedule sets the timer. Once no token serves, only logins ask for one. The caller holds the mutex.
func (t *Tokens) schedule() {
	switch {
	case t.refresher == nil:
	case time.Now().Before(t.expiry):
		t.refresher.timer.Reset(max(time.Until(t.renewAt), firstPause))
	default:
		t.refresher.timer.Stop()
	}
}
