package cli

import (
	"context"
	"errors"
	"os"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/streams"
)

// Config returns an app's settings.
func (e *Env) Config() (*config.Config, error) {
	return config.New(append([]config.Source{config.Map{config.ApplicationID: e.name}}, e.Sources()...)...)
}

// Serve runs a topology until ctx ends.
func (e *Env) Serve(ctx context.Context, topology *streams.Topology, opts ...streams.Option) error {
	return e.WithApp(topology, opts, func(app *streams.App) error { return app.Run(ctx) })
}

// RunToEnd runs a topology over the input that exists now.
func (e *Env) RunToEnd(ctx context.Context, topology *streams.Topology, opts ...streams.Option) (totals streams.Totals, err error) {
	err = e.WithApp(topology, opts, func(app *streams.App) (err error) {
		totals, err = app.RunToEnd(ctx)
		return err
	})
	return totals, err
}

// WithApp makes an app for use to run, and serves its monitor meanwhile if --http was given.
func (e *Env) WithApp(topology *streams.Topology, opts []streams.Option, use func(*streams.App) error) (err error) {
	// State outlives a run only if its changelogs do.
	if e.Embedded {
		dir, remove, tempErr := e.tempDir()
		if tempErr != nil {
			return tempErr
		}
		defer func() { err = errors.Join(err, remove()) }()
		e.defaults[config.StateDir] = dir
	}
	site, err := e.listen()
	if err != nil {
		return err
	}
	defer site.close()
	cfg, err := e.Config()
	if err != nil {
		return err
	}
	app, err := streams.New(topology, cfg, append([]streams.Option{streams.Logger(e.Logger)}, opts...)...)
	if err == nil {
		err = site.monitor(app)
	}
	if err != nil {
		return err
	}
	return use(app)
}

func (e *Env) tempDir() (dir string, remove func() error, err error) {
	dir, err = os.MkdirTemp("", "freshet-"+e.name+"-")
	return dir, func() error { return os.RemoveAll(dir) }, err
}
