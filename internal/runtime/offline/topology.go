package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/fetch"
	"github.com/freshet-go/freshet/internal/runtime/cluster"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Program is an app whose code is at hand. Unlike a tool, it can read a store that only that code can
// fill, and write one that the app has yet to run with.
type Program struct {
	Graph  *graph.Graph
	Config *config.Config
	// Env must have a logger.
	Env     conn.Env
	Renames []upgrade.Rename
}

// Connect returns the program's cluster. The caller closes its Admin.
func (p *Program) Connect() (k *Kafka, err error) {
	id, timeout := p.Config.Streams().String(config.ApplicationID), p.Config.Admin().Duration(config.DefaultAPITimeoutMs)
	access := manifest.Access{Reader: p.Config.RestoreConsumer(), Writer: p.Config.Producer(), Env: p.Env, ClientID: id + "-state"}
	if access.Admin, err = admin.New(p.Config.Admin(), p.Env, access.ClientID); err != nil {
		return nil, err
	}
	return &Kafka{Access: access, ID: id, Producer: p.Config.Producer(), Timeout: timeout}, nil
}

// Store describes one of the program's stores, and fails if the app has recorded it in a form that the
// program would misread.
func (p *Program) Store(a *App, name string) (*Store, error) {
	d, err := upgrade.Parse(p.Graph.Text())
	if err != nil {
		return nil, err
	}
	now, _ := d.Store(name)
	m := a.Manifest.Clone()
	if old, recorded := upgrade.ParseStore(m.Stores[name]); recorded && now.Global == "" {
		if history := m.Migrations[name]; now.Migration != "" && !slices.Contains(history.Names, now.Migration) {
			return nil, fmt.Errorf("the store %s has yet to begin the migration %q: run the app first", name, now.Migration)
		}
		old.Migration = now.Migration
		for _, c := range upgrade.CompareStore(old, now, p.Renames) {
			if c.Risk == upgrade.Misreads {
				return nil, errors.New(c.Text)
			}
		}
	}
	s := a.newStore(now, manifest.DetailsOf(p.Graph)[name], m.Migrations.With(p.Graph.TaskStores()))
	spec, _ := p.Graph.Store(name)
	s.newRows = spec.NewSourceLayout
	if i := slices.IndexFunc(p.Graph.Globals, func(g *graph.Global) bool { return g.Spec == spec }); i >= 0 {
		s.newRows = p.Graph.Globals[i].NewLayout
	}
	return s, nil
}

// Load is [App.Load] on the program's cluster. A store that the app has yet to run with is empty.
func (p *Program) Load(ctx context.Context, k *Kafka, a *App, s *Store) (*Rows, error) {
	if !s.logged() || s.reads != nil {
		return a.Load(ctx, s, nil)
	}
	var plan *graph.Plan
	if err := k.within(ctx, func(ctx context.Context) (err error) {
		plan, err = p.cluster(k, s).Draft(ctx, a.Manifest)
		return err
	}); err != nil {
		return nil, err
	}
	s.locate(a, p.Graph.Outline(a.ID, plan.Inputs), plan.Routings)
	count, err := k.Partitions(ctx, s.Topic)
	if _, had := a.Manifest.Clone().Topics[s.Topic]; err != nil || count > 0 || had {
		return a.Load(ctx, s, nil)
	}
	_, sub := p.Graph.Store(s.Name)
	return newRows(s, plan.Tasks[sub.ID], cmp.Or(s.routing.Tasks, plan.Partitions[s.outline.Input]))
}

// Edit is [Kafka.Edit], whose commit first makes whatever the app lacks for the store.
func (p *Program) Edit(ctx context.Context, k *Kafka, rows *Rows) (*Edit, error) {
	e, err := k.Edit(ctx, rows)
	if err == nil {
		e.before = func(ctx context.Context) error {
			return k.within(ctx, func(ctx context.Context) error { return p.prepare(ctx, k, rows) })
		}
	}
	return e, err
}

func (p *Program) prepare(ctx context.Context, k *Kafka, rows *Rows) error {
	s, err := k.standing(ctx, false)
	switch c := p.cluster(k, rows.Store); {
	case err != nil:
		return err
	case s.manifest != nil && s.manifest.Topology != "" && (len(s.commits) > 0 || s.manifest.Topology != p.Graph.Text()):
		return c.AddChangelog(ctx, rows.Name, rows.Partitions())
	default:
		consumer, err := fetch.New(p.Config.MainConsumer(), p.Env, k.ClientID, fetchBytes)
		if err != nil {
			return err
		}
		defer consumer.Close()
		return c.Found(ctx, consumer, k.ClientID)
	}
}

func (p *Program) cluster(k *Kafka, s *Store) *cluster.Cluster {
	return &cluster.Cluster{
		Admin: k.Admin, Graph: p.Graph, Config: p.Config, Env: p.Env, ApplicationID: k.ID, Timeout: k.Timeout,
		DeadLetterTopic: p.Config.Streams().String(config.ErrorsDeadLetterQueueTopicName), EmptyState: cluster.EmptyState{Stores: []string{s.Name}}, Note: func(error) {},
	}
}
