package produce

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// creationGrace is how long brokers get to create a topic on first use, until one has shown that they do not.
	creationGrace = 3 * time.Second
	// absenceAge is how long a topic that was missing is taken to be so without asking again.
	absenceAge = 100 * time.Millisecond
	maxAbsent  = 1024
)

var errAbsent = errors.New("the topic does not exist")

// absentTopics has when some topics were last found missing.
type absentTopics struct {
	mu sync.Mutex
	at map[string]time.Time
}

// Exists reports whether a topic is there, or is created by asking. One that was there once counts as there.
func (p *Producer) Exists(ctx context.Context, topic string) (bool, error) {
	if _, known := p.counts.Load(topic); known {
		return true, nil
	}
	grace, recent := p.absent.grace(topic)
	if recent {
		return false, nil
	}
	began := time.Now()
	ctx, cancel := p.bound(ctx, began.Add(p.maxBlock+grace))
	defer cancel()
	err := p.retry(ctx, fmt.Sprintf("find the topic %q", topic), func() error {
		asked := time.Now()
		_, err := p.lookUp(ctx, topic)
		if errors.Is(err, kerr.UnknownTopicOrPartition) && asked.Sub(began) >= grace {
			return errAbsent
		}
		return err
	})
	if err != nil && !errors.Is(err, errAbsent) {
		return false, err
	}
	p.absent.note(topic, err == nil)
	return err == nil, nil
}

// grace returns how long a topic must be missing before that counts, or reports that it just was.
func (a *absentTopics) grace(topic string) (_ time.Duration, recent bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch at, before := a.at[topic]; {
	case before:
		return 0, time.Since(at) < absenceAge
	case len(a.at) > 0:
		return time.Second, false // One broker may not have heard of it yet.
	}
	return creationGrace, false
}

func (a *absentTopics) note(topic string, exists bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if exists {
		delete(a.at, topic)
		return
	}
	if a.at == nil || len(a.at) == maxAbsent {
		a.at = map[string]time.Time{}
	}
	a.at[topic] = time.Now()
}
