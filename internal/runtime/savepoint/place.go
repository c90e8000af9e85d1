package savepoint

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Place holds a savepoint's files. It is safe for concurrent use.
type Place interface {
	// Put stores a file durably, and whole or not at all.
	Put(ctx context.Context, name string, data []byte) error
	// Get returns an error that matches fs.ErrNotExist if there is no such file.
	Get(ctx context.Context, name string) ([]byte, error)
	Remove(ctx context.Context, name string) error
	String() string
}

// Dir is a directory as a place. It is made at the first write, for its owner alone.
type Dir string

func (d Dir) String() string { return string(d) }

// Put implements Place.
func (d Dir) Put(_ context.Context, name string, data []byte) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(string(d), name+".*.tmp")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), filepath.Join(string(d), name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return d.sync()
}

// sync makes the directory's entries durable, where the system can.
func (d Dir) sync() error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Get implements Place.
func (d Dir) Get(_ context.Context, name string) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(d), name))
}

// Remove implements Place.
func (d Dir) Remove(_ context.Context, name string) error {
	return os.Remove(filepath.Join(string(d), name))
}
