package registry

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"
)

// idOf registers s and its references, or only looks them up.
func (c *Client) idOf(ctx context.Context, subject string, s schema, register bool) (int, error) {
	placed := map[string]sr.SchemaReference{}
	link := func(text string, refs []Reference) sr.Schema {
		linked := sr.Schema{Type: s.kind, Schema: text}
		for _, ref := range refs {
			linked.References = append(linked.References, placed[ref.Name])
		}
		return linked
	}
	var place func(user string, refs []Reference) error
	place = func(user string, refs []Reference) error {
		for _, ref := range refs {
			if _, ok := placed[ref.Name]; ok {
				continue
			}
			name := cmp.Or(ref.Subject, ref.Name)
			placed[ref.Name] = sr.SchemaReference{}
			subject := beside(user, name)
			if err := place(subject, ref.References); err != nil {
				return err
			}
			version, err := c.versionOf(ctx, subject, link(ref.Schema, ref.References), register)
			if err != nil {
				return fmt.Errorf("reference %q: %w", ref.Name, err)
			}
			placed[ref.Name] = sr.SchemaReference{Name: ref.Name, Subject: name, Version: version}
		}
		return nil
	}
	if err := place(subject, s.references); err != nil {
		return 0, err
	}
	if register {
		return c.register(ctx, subject, link(s.text, s.references))
	}
	found, err := c.lookUp(ctx, subject, link(s.text, s.references))
	return found.ID, err
}

func (c *Client) versionOf(ctx context.Context, subject string, s sr.Schema, register bool) (int, error) {
	if register {
		if _, err := c.register(ctx, subject, s); err != nil {
			return 0, err
		}
	}
	found, err := c.lookUp(ctx, subject, s)
	return found.Version, err
}

func (c *Client) register(ctx context.Context, subject string, s sr.Schema) (int, error) {
	return call(ctx, c, fmt.Sprintf("register a schema under subject %q", subject), func(api *sr.Client) (int, error) {
		id, err := api.RegisterSchema(ctx, subject, s, -1, -1)
		return id, expect(err, id > 0)
	})
}

func (c *Client) lookUp(ctx context.Context, subject string, s sr.Schema) (sr.SubjectSchema, error) {
	return call(ctx, c, fmt.Sprintf("look up a schema under subject %q", subject), func(api *sr.Client) (sr.SubjectSchema, error) {
		found, err := api.LookupSchema(ctx, subject, s)
		return found, expect(err, found.ID > 0)
	})
}
