package admin

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// A broker that lags behind the controller denies topics that exist, and an app stops if it believes
// that of a changelog or an input. So a topic is missing only if two brokers say so, out of three asked.
const absenceAnswers, absenceAsked = 2, 3

// confirmAbsence adds to a view those of the named topics that it lacks and another broker knows.
func (c *Client) confirmAbsence(ctx context.Context, view metadata, names []string) error {
	missing := slices.DeleteFunc(slices.Clone(names), view.has)
	if len(missing) == 0 || len(view.brokers) < absenceAnswers {
		return nil
	}
	type answer struct {
		metadata
		err error
	}
	asked := min(len(view.brokers), absenceAsked)
	answers := make(chan answer, asked)
	for _, i := range rand.Perm(len(view.brokers))[:asked] {
		go func() {
			ctx, cancel := uncancelled(ctx)
			defer cancel()
			other, err := describe(ctx, c.kafka.Broker(int(view.brokers[i])), missing)
			answers <- answer{other, err}
		}()
	}
	var failure error
	for needed := absenceAnswers; asked > 0; asked-- {
		var a answer
		select {
		case a = <-answers:
		case <-ctx.Done():
			return ctx.Err()
		}
		if maps.Copy(view.topics, a.topics); a.err != nil {
			failure = a.err
		} else if needed--; needed == 0 {
			return nil
		}
	}
	return fmt.Errorf("a second broker has %w confirmed that %s is missing: %w", errNotYet, list(missing), failure)
}

func (m metadata) has(name string) bool {
	_, ok := m.topics[name]
	return ok
}

// checkMissing fails, for now, if any of the topics exists that a broker has just denied.
func (c *Client) checkMissing(ctx context.Context, denied []string) error {
	topics, err := c.Topics(ctx, denied...)
	if len(topics) > 0 {
		return fmt.Errorf("topic %s: %w known to every broker", list(slices.Sorted(maps.Keys(topics))), errNotYet)
	}
	return err
}
