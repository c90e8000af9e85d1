package engine

import (
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/runtime/status"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// View is what the monitor and queries may see of an instance. Nothing in it can steer one.
type View struct {
	status.Reader
	Graph   *graph.Graph
	Config  *config.Config
	Queries *query.Router
	// Produced returns the producer's meters, which outlast its sessions.
	Produced func() []meter.Series

	internal map[string]bool
	env      conn.Env
	clientID string
}

// NewAdmin returns a client of the caller's own, which logs nothing.
func (v *View) NewAdmin() (*admin.Client, error) {
	env := v.env
	env.Logger = nil
	return admin.New(v.Config.Admin(), env, v.clientID)
}

// IsInternal reports whether a topic is one of the app's repartition topics or changelogs.
func (v *View) IsInternal(topic string) bool { return v.internal[topic] || graph.IsRouted(topic) }

// SerdeTopic returns the topic that a store's serdes are told.
func (v *View) SerdeTopic(spec *layout.Spec) string {
	for _, g := range v.Graph.Globals {
		if g.Spec == spec {
			return g.Topic
		}
	}
	return spec.Changelog(v.Config.Streams().String(config.ApplicationID))
}
