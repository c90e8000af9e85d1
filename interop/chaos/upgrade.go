package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/interop/chaos/app"
	"github.com/freshet-go/freshet/interop/chaos/check"
)

// badUpgrade kills an instance, and starts a topology there that would misread one of its stores.
// That must be refused, and leave the state as it was for the right topology.
func (f *fault) badUpgrade(ctx context.Context) error {
	in, first := f.h.instances[f.target], f.rng.IntN(len(app.Misfits))
	if f.h.broken[app.BreakUpgrade] {
		first = slices.Index(app.Misfits, "queues")
	}
	return f.crash(ctx, func(dir string) error {
		dir = filepath.Join(dir, check.MainApp)
		before, err := readState(dir)
		// An earlier fault may have left no state or damaged state, and then there is nothing to protect.
		if f.missed = errors.Is(err, os.ErrNotExist) || errors.Is(err, state.ErrDamaged); f.missed {
			return nil
		} else if err != nil {
			return err
		}
		stores := slices.DeleteFunc(slices.Concat(app.Misfits[first:], app.Misfits[:first]), func(name string) bool { return !before.written[name] })
		if f.missed = len(stores) == 0; f.missed {
			return nil
		}
		f.detail += ", changing " + stores[0]
		if err := in.expectRefusal(ctx, stores[0]); err != nil {
			return err
		}
		after, err := readState(dir)
		if err == nil && !maps.Equal(before.digests, after.digests) {
			err = fmt.Errorf("the refused topology changed the state of instance %s from %v to %v", in.name, before.digests, after.digests)
		}
		return err
	})
}

// expectRefusal runs the main app with a store changed, which must end before it joins the group.
func (in *instance) expectRefusal(ctx context.Context, store string) error {
	spec := in.spec()
	spec.Running, spec.Misfit = []string{check.MainApp}, store
	outcome := make(chan string, 1)
	report := func(text string) {
		select {
		case outcome <- text:
		default:
		}
	}
	p, err := in.launch(spec, report)
	if err != nil {
		return err
	}
	defer p.kill()
	var got string
	for deadline := time.Now().Add(patience); got == ""; {
		select {
		case got = <-outcome:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
			if p.phase.Load() == "running" || time.Now().After(deadline) {
				got = fmt.Sprint("it is ", p.phase.Load())
			}
		}
	}
	if !strings.Contains(got, "would misread the app's state") || !strings.Contains(got, "the store "+store) {
		return fmt.Errorf("instance %s must refuse to misread the store %s, but %s", in.name, store, got)
	}
	return nil
}

// localState is what a state directory holds, however that is laid out in files.
type localState struct {
	// digests covers each partition's checkpoint and rows, and the description of the last topology.
	digests map[string]string
	written map[string]bool // by store
}

// readState opens a copy, so that the next process finds the files as the last one left them.
func readState(dir string) (s localState, err error) {
	scratch := dir + ".copy"
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := os.CopyFS(scratch, os.DirFS(dir)); err != nil {
		return s, err
	}
	db, err := state.Open(scratch, state.Options{MemoryBytes: 8 << 20})
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	held, listErr := db.List()
	topology, metaErr := db.Meta("topology")
	if err := cmp.Or(listErr, metaErr); err != nil {
		return s, err
	}
	s = localState{map[string]string{"topology": fmt.Sprintf("%.6x", sha256.Sum256(topology))}, map[string]bool{}}
	for id, checkpoint := range held {
		p, err := db.Partition(id, false)
		if err != nil {
			return s, err
		}
		hash := sha256.New()
		for key, value := range p.Scan(nil, nil, false) {
			fmt.Fprintf(hash, "%x=%x\n", key, value)
		}
		if err := p.Err(); err != nil {
			return s, err
		}
		s.digests[id.String()] = fmt.Sprintf("%.6x at %d", hash.Sum(nil), checkpoint.Offset)
		s.written[id.Store] = s.written[id.Store] || checkpoint.Offset > 0
	}
	return s, nil
}
