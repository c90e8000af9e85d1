package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// dataDir is the locked folder that holds kfake's files. A file in it exists only
// while a broker runs, so finding it means that the last one crashed.
type dataDir struct {
	path    string
	lock    *flock.Flock
	unclean bool // until recovery has finished
}

// openDataDir works in a sub-folder of parent, since kfake deletes files that it
// takes for its own leftovers.
func openDataDir(parent string) (*dataDir, error) {
	d := &dataDir{path: filepath.Join(parent, "freshet-broker")}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, fmt.Errorf("the data directory must be a writable folder: %w", err)
	}
	d.lock = flock.New(filepath.Join(d.path, "lock"))
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", parent, err)
	}
	if !locked {
		return nil, fmt.Errorf("another broker is using the data directory %s: stop it, or choose another directory", parent)
	}
	_, err = os.Stat(d.marker())
	d.unclean = err == nil
	if err := errors.Join(os.WriteFile(d.marker(), nil, 0o600), d.dropStaleSnapshots()); err != nil {
		_ = d.lock.Close() // err says more
		return nil, fmt.Errorf("the data directory must be a writable folder: %w", err)
	}
	return d, nil
}

func (d *dataDir) marker() string { return filepath.Join(d.path, "running") }

// dropStaleSnapshots makes kfake replay every log after a crash. The snapshots of
// an earlier clean stop would show a transaction that was open then as committed.
func (d *dataDir) dropStaleSnapshots() error {
	if !d.unclean {
		return nil
	}
	snapshots, err := fs.Glob(os.DirFS(d.path), "partitions/*/snapshot.json")
	for _, name := range snapshots {
		err = errors.Join(err, os.Remove(filepath.Join(d.path, name)))
	}
	return err
}

func (d *dataDir) close() {
	if !d.unclean {
		_ = os.Remove(d.marker()) // at worst the next start recovers needlessly
	}
	_ = d.lock.Close() // the lock ends with the process anyway
}
