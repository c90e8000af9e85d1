package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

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

// unknownID is the one answer of a registry that blames a record.
type unknownID uint32

func (id unknownID) Error() string {
	return fmt.Sprintf("schema %d is not in the registry: check that the writer uses the same one", uint32(id))
}

func isUnknownID(err error) bool { return errors.As(err, new(unknownID)) }

// byID fetches a schema. An unknown id is asked for afresh each time: it may be about to exist.
func (c *Client) byID(ctx context.Context, id uint32, withReferences bool) (schema, error) {
	if id > math.MaxInt32 {
		return schema{}, unknownID(id)
	}
	found, err := call(ctx, c, fmt.Sprint("fetch schema ", id), func(api *sr.Client) (sr.Schema, error) {
		s, err := api.SchemaByID(ctx, int(id))
		return s, expect(err, s.Schema != "")
	})
	if hasCode(err, sr.ErrSchemaNotFound) {
		return schema{}, unknownID(id)
	}
	s := schema{kind: found.Type, text: found.Schema}
	if err == nil && withReferences {
		s.references, err = c.fetchReferences(ctx, found.References, map[sr.SchemaReference]Reference{})
	}
	return s, err
}

func (c *Client) latest(ctx context.Context, subject string) (uint32, schema, error) {
	found, err := c.byVersion(ctx, subject, -1)
	s := schema{kind: found.Type, text: found.Schema.Schema}
	if err == nil && s.kind != sr.TypeProtobuf {
		s.references, err = c.fetchReferences(ctx, found.References, map[sr.SchemaReference]Reference{})
	}
	return uint32(found.ID), s, err
}

func (c *Client) byVersion(ctx context.Context, subject string, version int) (sr.SubjectSchema, error) {
	what := fmt.Sprintf("fetch the latest version of subject %q", subject)
	if version != -1 {
		// Old records still need a reference that was soft-deleted since.
		what, ctx = fmt.Sprintf("fetch version %d of subject %q", version, subject), sr.WithParams(ctx, sr.ShowDeleted)
	}
	return call(ctx, c, what, func(api *sr.Client) (sr.SubjectSchema, error) {
		s, err := api.SchemaByVersion(ctx, subject, version)
		return s, expect(err, s.ID > 0 && s.Schema.Schema != "")
	})
}

func (c *Client) fetchReferences(ctx context.Context, refs []sr.SchemaReference, known map[sr.SchemaReference]Reference) ([]Reference, error) {
	var all []Reference
	for _, ref := range refs {
		if _, ok := known[ref]; !ok {
			if len(known) == maxReferences {
				return nil, fmt.Errorf("a schema has more than %d references", maxReferences)
			}
			found, err := c.byVersion(ctx, ref.Subject, ref.Version)
			if err != nil {
				return nil, err
			}
			r := Reference{Name: ref.Name, Subject: ref.Subject, Schema: found.Schema.Schema}
			known[ref] = r // before its own references, which may lead back here
			if r.References, err = c.fetchReferences(ctx, found.References, known); err != nil {
				return nil, err
			}
			known[ref] = r
		}
		all = append(all, known[ref])
	}
	return all, nil
}

// idOf registers s and its references under auto.register.schemas, and otherwise looks them up.
func (c *Client) idOf(ctx context.Context, subject string, s schema) (uint32, error) {
	placed := map[string]sr.SchemaReference{}
	link := func(text string, refs []Reference) sr.Schema {
		linked := sr.Schema{Type: s.kind, Schema: text}
		for _, ref := range refs {
			linked.References = append(linked.References, placed[ref.Name])
		}
		return linked
	}
	err := s.eachReference(func(ref Reference) error {
		subject, linked := cmp.Or(ref.Subject, ref.Name), link(ref.Schema, ref.References)
		if c.autoRegister {
			if _, err := c.register(ctx, subject, linked); err != nil {
				return err
			}
		}
		found, err := c.lookUp(ctx, subject, linked) // for the version
		placed[ref.Name] = sr.SchemaReference{Name: ref.Name, Subject: subject, Version: found.Version}
		return err
	})
	if err != nil {
		return 0, err
	}
	if c.autoRegister {
		return c.register(ctx, subject, link(s.text, s.references))
	}
	found, err := c.lookUp(ctx, subject, link(s.text, s.references))
	return uint32(found.ID), err
}

func (c *Client) register(ctx context.Context, subject string, s sr.Schema) (uint32, error) {
	return call(ctx, c, fmt.Sprintf("register a schema under subject %q", subject), func(api *sr.Client) (uint32, error) {
		id, err := api.RegisterSchema(ctx, subject, s, -1, -1)
		return uint32(id), expect(err, id > 0)
	})
}

func (c *Client) lookUp(ctx context.Context, subject string, s sr.Schema) (sr.SubjectSchema, error) {
	found, err := call(ctx, c, fmt.Sprintf("look up a schema under subject %q", subject), func(api *sr.Client) (sr.SubjectSchema, error) {
		found, err := api.LookupSchema(ctx, subject, s)
		return found, expect(err, found.ID > 0)
	})
	if !c.autoRegister && (hasCode(err, sr.ErrSubjectNotFound) || hasCode(err, sr.ErrSchemaNotFound)) {
		err = fmt.Errorf("%w: register it, or set auto.register.schemas or use.latest.version to true", err)
	}
	return found, err
}

// expect turns a success that lacks its content into an error.
func expect(err error, complete bool) error {
	if err == nil && !complete {
		return errors.New("the answer is not a registry's: check schema.registry.url")
	}
	return err
}
