package conn

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// logger passes on franz-go's warnings and errors. Its own chatter about
// ordinary events appears at debug level.
type logger struct {
	to *slog.Logger

	mu   sync.Mutex
	last map[string]time.Time // by message, of which franz-go has a fixed set
}

// repeatAfter keeps a broker that is down from filling the log with failed dials.
const repeatAfter = 5 * time.Second

func (l *logger) due(msg string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last[msg]) < repeatAfter {
		return false
	}
	l.last[msg] = time.Now()
	return true
}

func (l *logger) Level() kgo.LogLevel {
	if l.to.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelInfo
	}
	return kgo.LogLevelWarn
}

func (l *logger) Log(level kgo.LogLevel, msg string, keyvals ...any) {
	if strings.Contains(msg, "SASL missing") { // a guess; the error among keyvals has the cause
		msg = "a new connection to a broker has ended"
	}
	if level <= kgo.LogLevelWarn && l.due(msg) {
		l.to.Warn(msg, keyvals...)
	} else {
		l.to.Debug(msg, keyvals...)
	}
}
