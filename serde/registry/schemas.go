package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// maxReferences bounds the schemas that one schema uses, directly or not.
const maxReferences = 1000

// schema is a text with all that it refers to.
type schema struct {
	kind       sr.SchemaType
	text       string
	references []Reference
}

// eachReference visits every name once, after those that it uses.
func (s schema) eachReference(visit func(Reference) error) error {
	seen := map[string]bool{}
	var walk func([]Reference) error
	walk = func(refs []Reference) error {
		for _, ref := range refs {
			if seen[ref.Name] {
				continue
			}
			seen[ref.Name] = true
			if err := walk(ref.References); err != nil {
				return err
			}
			if err := visit(ref); err != nil {
				return fmt.Errorf("reference %q: %w", ref.Name, err)
			}
		}
		return nil
	}
	return walk(s.references)
}

// stored is a schema as the registry gives it. It is not franz-go's type, which lacks some rules.
type stored struct {
	Subject    string               `json:"subject"`
	Version    int                  `json:"version"`
	ID         int                  `json:"id"`
	Kind       sr.SchemaType        `json:"schemaType"`
	Text       string               `json:"schema"`
	References []sr.SchemaReference `json:"references"`
	Rules      ruleSet              `json:"ruleSet"`
}

// contextPrefix returns the start of a subject that names its context, such as ":.eu:", or "". Each
// context has ids of its own.
func contextPrefix(subject string) string {
	if rest, ok := strings.CutPrefix(subject, ":."); ok {
		if name, _, ok := strings.Cut(rest, ":"); ok {
			return ":." + name + ":"
		}
	}
	return ""
}

// beside puts a reference's subject in the context of its user's, unless it names another.
func beside(user, subject string) string {
	if contextPrefix(subject) != "" {
		return subject
	}
	return contextPrefix(user) + subject
}

// unknownID is the one answer of a registry that blames a record.
type unknownID schemaID

func (id unknownID) Error() string {
	return fmt.Sprintf("schema %v is not in the registry: check that the writer uses the same one, and the same context", schemaID(id))
}

func isUnknownID(err error) bool { return errors.As(err, new(unknownID)) }

func isAbsent(err error) bool {
	return hasCode(err, sr.ErrSubjectNotFound) || hasCode(err, sr.ErrVersionNotFound) || hasCode(err, sr.ErrSchemaNotFound)
}

func (c *Client) fetch(ctx context.Context, what, path string, complete func(stored) bool) (stored, error) {
	return call(ctx, c, what, func(api *sr.Client) (s stored, err error) {
		err = api.Do(ctx, http.MethodGet, path, nil, &s)
		return s, expect(err, complete(s))
	})
}

// byID fetches a schema for a subject, which may be empty. The registry looks in the subject's context,
// and for a subject that names none, in any that has it. An unknown id is asked for afresh each time:
// it may be about to exist.
func (c *Client) byID(ctx context.Context, subject string, id schemaID) (stored, error) {
	if id.number > math.MaxInt32 {
		return stored{}, unknownID(id)
	}
	path := "/schemas/guids/" + id.String()
	if !id.isGUID {
		path, ctx = "/schemas/ids/"+id.String(), sr.WithParams(ctx, sr.Subject(cmp.Or(contextPrefix(subject), subject)))
	}
	found, err := c.fetch(ctx, "fetch schema "+id.String(), path, func(s stored) bool { return s.Text != "" })
	if hasCode(err, sr.ErrSchemaNotFound) {
		return found, unknownID(id)
	}
	found.Subject = cmp.Or(found.Subject, subject)
	return found, err
}

const latestVersion = -1

func (c *Client) byVersion(ctx context.Context, subject string, version int) (stored, error) {
	what, path := fmt.Sprintf("fetch the latest version of subject %q", subject), "/subjects/"+url.PathEscape(subject)+"/versions/"
	if version == latestVersion {
		path += "latest"
	} else {
		// Old records still need a reference that was soft-deleted since.
		what, ctx = fmt.Sprintf("fetch version %d of subject %q", version, subject), sr.WithParams(ctx, sr.ShowDeleted)
		path += strconv.Itoa(version)
	}
	found, err := c.fetch(ctx, what, path, func(s stored) bool { return s.ID > 0 && s.Text != "" })
	found.Subject = beside(found.Subject, subject)
	return found, err
}

// complete fetches the references that are needed to use a schema.
func (c *Client) complete(ctx context.Context, found stored) (s schema, err error) {
	s = schema{kind: found.Kind, text: found.Text}
	if s.kind != sr.TypeProtobuf || reexports(s.text) != "" {
		s.references, err = c.fetchReferences(ctx, found, map[sr.SchemaReference]Reference{})
	}
	return s, err
}

func (c *Client) fetchReferences(ctx context.Context, user stored, known map[sr.SchemaReference]Reference) ([]Reference, error) {
	var all []Reference
	for _, ref := range user.References {
		ref.Subject = beside(user.Subject, ref.Subject)
		if _, ok := known[ref]; !ok {
			if len(known) == maxReferences {
				return nil, fmt.Errorf("a schema has more than %d references", maxReferences)
			}
			found, err := c.byVersion(ctx, ref.Subject, ref.Version)
			if err != nil {
				return nil, err
			}
			r := Reference{Name: ref.Name, Subject: ref.Subject, Schema: found.Text}
			known[ref] = r // before its own references, which may lead back here
			if r.References, err = c.fetchReferences(ctx, found, known); err != nil {
				return nil, err
			}
			known[ref] = r
		}
		all = append(all, known[ref])
	}
	return all, nil
}

// expect turns a success that lacks its content into an error.
func expect(err error, complete bool) error {
	if err == nil && !complete {
		return errors.New("the answer is not a registry's: check schema.registry.url")
	}
	return err
}
