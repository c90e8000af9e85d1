package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// internalTopic matches the names of an app's own topics.
var internalTopic = regexp.MustCompile(`-(changelog|repartition)($|-)|-subscription-(registration|response)-topic`)

// idFor returns the id under which to write own.
//
// The registry gives each spelling of a schema its own id, and a key's bytes include that. So the plain
// spelling stays where it is in use: the first release registered that, as a person would.
func (c *Client) idFor(ctx context.Context, to destination, subject string, own, plain schema) (int, error) {
	normalized := ctx
	if c.normalize {
		normalized = sr.WithParams(ctx, sr.Normalize)
	}
	if c.normalize || plain.text != own.text {
		internal := internalTopic.MatchString(to.topic)
		plainID, err := c.idIfAny(ctx, subject, plain)
		if err != nil || (plainID > 0 && internal) { // The app's state lies under it.
			return plainID, err
		}
		ownID, err := c.idIfAny(normalized, subject, own)
		if id := cmp.Or(ownID, plainID); err != nil || id > 0 { // Others write there, perhaps in Java.
			return id, err
		}
		if internal && to.isKey && c.autoRegister {
			if used, err := c.appUses(ctx, subject, plain); err != nil {
				return 0, err
			} else if used {
				return c.idOf(ctx, subject, plain, true)
			}
		}
	}
	id, err := c.idOf(normalized, subject, own, c.autoRegister)
	if !c.autoRegister && isAbsent(err) {
		err = fmt.Errorf("%w: register it, or set auto.register.schemas or use.latest.version to true", err)
	}
	return id, err
}

// appUses reports whether another of the app's internal topics has keys of the schema s. The keys of a
// new one must equal those, to meet them in a join.
func (c *Client) appUses(ctx context.Context, subject string, s schema) (bool, error) {
	before, _, ours := strings.Cut(subject, c.app+"-")
	if !ours || c.app == "" {
		return false, nil
	}
	prefix := before + c.app + "-"
	return c.used.get(ctx, [2]string{prefix, s.text}, func() (bool, error) {
		subjects, err := call(ctx, c, fmt.Sprintf("list the subjects that start with %q", prefix), func(api *sr.Client) ([]string, error) {
			return api.Subjects(sr.WithParams(ctx, sr.SubjectPrefix(prefix)))
		})
		for _, other := range subjects {
			if strings.HasPrefix(other, prefix) && internalTopic.MatchString(other) && !strings.HasSuffix(other, "-value") {
				if id, err := c.idIfAny(ctx, other, s); err != nil || id > 0 {
					return id > 0, err
				}
			}
		}
		return false, err
	})
}

// idIfAny returns 0 for a schema that the subject lacks, or could not have.
func (c *Client) idIfAny(ctx context.Context, subject string, s schema) (int, error) {
	id, err := c.idOf(ctx, subject, s, false)
	if r, ok := errors.AsType[*refusal](err); isAbsent(err) || (ok && r.status == http.StatusUnprocessableEntity) {
		return 0, nil
	}
	return id, err
}
