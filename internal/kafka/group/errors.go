package group

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// ErrForeign is why a group of another protocol cannot be joined.
var ErrForeign = errors.New("it is in use by clients that are not Freshet, such as Java Kafka Streams; stop them all first, or choose another application.id")

func (m *Member) lost(cause error) error { return fmt.Errorf("%w %s: %w", ErrLost, m.group, cause) }

// explain turns an error that ends the membership into what Run returns.
func (m *Member) explain(err error) error {
	var hint string
	switch {
	case codes.CallsFor(err, codes.JoinAnew):
		return m.lost(fmt.Errorf("the group went on without this member: %w", err))
	case errors.Is(err, kerr.FencedInstanceID):
		hint = fmt.Sprintf("another process has joined with group.instance.id %q; give each instance its own", m.instance)
	case errors.Is(err, kerr.InconsistentGroupProtocol), errors.Is(err, kerr.GroupIDNotFound), errors.Is(err, errForeignAssignor):
		return fmt.Errorf("group %s: %w: %w", m.group, ErrForeign, err)
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		hint = "this principal needs the Read right on the group"
	case errors.Is(err, kerr.InvalidSessionTimeout):
		hint = fmt.Sprintf("session.timeout.ms=%d is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
			m.sessionTimeout.Milliseconds())
	case errors.Is(err, kerr.GroupMaxSizeReached):
		hint = "run fewer instances, or raise the broker's group.max.size"
	default:
		return fmt.Errorf("group %s on brokers %s: %w", m.group, m.coordinator.brokers, conn.Explain(err))
	}
	return fmt.Errorf("group %s: %s: %w", m.group, hint, err)
}
