package main

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/freshet-go/freshet/interop/release"
)

// build is a folder with the examples' binaries.
type build string

// build compiles the working tree, and the release if some run needs it.
func (h *harness) build(ctx context.Context) error {
	h.today, h.old = build(filepath.Join(h.dir, "new")), build(filepath.Join(h.dir, "old"))
	root, err := release.Root(ctx)
	if err != nil {
		return err
	}
	h.logf("building the working tree")
	upgrades := slices.ContainsFunc(h.trials, func(t trial) bool { return t.upgrades })
	if err := release.Build(ctx, root, string(h.today), "./examples/"+shopExample.name, "./cmd/freshet"); err != nil {
		return err
	}
	if err := compile(ctx, root, h.today); err != nil || (!upgrades && !h.released) {
		return err
	}
	h.logf("building %s", h.release)
	source := filepath.Join(h.dir, "release")
	if err := release.Extract(ctx, root, h.release, source); err != nil {
		return err
	}
	if err := release.Overlay(root, source, filepath.Join("interop", "backlog", slowApp.name)); err != nil {
		return err
	}
	return compile(ctx, source, h.old)
}

func compile(ctx context.Context, source string, to build) error {
	if err := release.Build(ctx, source, string(to), "./examples/"+orders.name, "./examples/"+fraud.name); err != nil {
		return err
	}
	return release.Build(ctx, filepath.Join(source, "interop"), string(to), "./backlog/"+slowApp.name)
}
