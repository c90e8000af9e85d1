// Package schemas lets the tool fetch Avro schemas through a registry.Client, whose API names no Avro library.
package schemas

import (
	"context"

	"github.com/twmb/avro"
)

// Fetch returns the Avro schema with an id, complete with those that it refers to.
type Fetch func(ctx context.Context, id uint32) (*avro.Schema, error)

// Source is the inside of a registry.Client.
type Source struct{ fetch Fetch }

// NewSource wraps a client's way to fetch.
func NewSource(f Fetch) Source { return Source{f} }

func (s Source) inside() Source { return s }

// Of returns that of a *registry.Client.
func Of(client interface{ inside() Source }) Fetch { return client.inside().fetch }
