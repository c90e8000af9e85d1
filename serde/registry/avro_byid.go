package registry

import (
	"context"
	"fmt"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/internal/bridge/schemas"
)

type bridgedSchemas = schemas.Source

// avroSchema is a [schemas.Fetch].
func (c *Client) avroSchema(ctx context.Context, id uint32) (*avro.Schema, error) {
	found, err := c.byID(ctx, "", schemaID{number: id})
	if err != nil {
		return nil, err
	} else if found.Kind != sr.TypeAvro {
		return nil, fmt.Errorf("schema %d is %v, and not Avro", id, found.Kind)
	}
	whole, err := c.complete(ctx, found)
	if err != nil {
		return nil, err
	}
	return parseWriterAvro(whole)
}
