package cli

import (
	"context"
	"errors"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/globalstate"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
)

// Producer returns a producer for an example's own input. The command line wins over defaults.
func (e *Env) Producer(defaults config.Map) (*producer.Producer, error) {
	sources := append([]config.Source{defaults}, e.Sources()...)
	cfg, err := config.NewReader(append(sources, config.Map{config.ProcessingGuarantee: config.AtLeastOnce})...)
	if err != nil {
		return nil, err
	}
	return producer.New(cfg, producer.Logger(e.Logger))
}

// ReadTable reads a topic's committed records to its end, and returns each key's last value.
func ReadTable[K comparable, V any](ctx context.Context, e *Env, topic serde.Topic[K, V]) (_ map[K]V, err error) {
	dir, remove, err := e.tempDir()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	cfg, err := config.NewReader(append(e.Sources(), config.Map{config.StateDir: dir, "global.consumer." + config.IsolationLevel: "read_committed"})...)
	if err != nil {
		return nil, err
	}
	manager, err := globalstate.New(cfg, globalstate.Logger(e.Logger))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, manager.Close()) }()
	table, err := globalstate.NewTable(manager, topic)
	if err == nil {
		err = manager.Load(ctx)
	}
	if err != nil {
		return nil, err
	}
	rows := map[K]V{}
	for entry, err := range table.All(ctx) {
		if err != nil {
			return nil, err
		}
		rows[entry.Key] = entry.Value
	}
	return rows, nil
}
