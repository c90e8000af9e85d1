package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"
)

const (
	// Version 2 only adds to what a store can hold, so an older directory needs no more than its new number.
	formatVersion = 2
	formatText    = "freshet state format %d\nprocess %s\n"

	formatName = "FORMAT"
	lockName   = "LOCK"
	dataName   = "pebble"
)

// claim creates a state directory or checks an existing one, and locks it.
func claim(dir string) (process uuid.UUID, unlock func() error, err error) {
	// A newer release may lock differently, so look before touching anything.
	if _, _, err := readFormat(dir); errors.Is(err, errNewerFormat) {
		return uuid.Nil, nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return uuid.Nil, nil, unusable(dir, err)
	}
	if unlock, err = lock(dir); err != nil {
		return uuid.Nil, nil, err
	}
	// Some mounted volumes refuse this. The data's own directory is private in any case.
	_ = os.Chmod(dir, 0o700) //nolint:gosec // A directory needs its execute bit.
	version, process, err := readFormat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		process, err = uuid.New(), checkNoData(dir)
	}
	if err == nil && version < formatVersion {
		err = writeFormat(dir, process)
	}
	if err != nil {
		return uuid.Nil, nil, errors.Join(err, unlock())
	}
	return process, unlock, nil
}

func lock(dir string) (unlock func() error, err error) {
	l := flock.New(filepath.Join(dir, lockName))
	// A process that was just killed keeps its lock until the system has freed its memory.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	ok, err := l.TryLockContext(ctx, 20*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, unusable(dir, err)
	}
	if !ok {
		return nil, fmt.Errorf("state directory %q is locked by another running instance; stop that one, or give each instance its own state.dir", dir)
	}
	return l.Unlock, nil
}

func unusable(dir string, err error) error {
	return fmt.Errorf("cannot use state directory %q: %w; set state.dir to a directory that this user can write, on a disk with free space", dir, err)
}

var errNewerFormat = errors.New("written by a newer release")

func readFormat(dir string) (version int, process uuid.UUID, err error) {
	text, err := os.ReadFile(filepath.Join(dir, formatName)) //nolint:gosec // The user names the directory.
	if err != nil {
		return 0, uuid.Nil, unusable(dir, err)
	}
	var id string
	_, scanErr := fmt.Sscanf(string(text), formatText, &version, &id)
	if version > formatVersion {
		return 0, uuid.Nil, fmt.Errorf("state directory %q was %w (format %d; this one reads %d); run that release, or delete the directory to rebuild it from the changelogs",
			dir, errNewerFormat, version, formatVersion)
	}
	process, err = uuid.Parse(id)
	if scanErr != nil || err != nil || version < 1 {
		return 0, uuid.Nil, fmt.Errorf("%w in %q: its %s file is garbled", ErrDamaged, dir, formatName)
	}
	return version, process, nil
}

func checkNoData(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, dataName)); err == nil {
		return fmt.Errorf("%w in %q: its %s file is missing", ErrDamaged, dir, formatName)
	}
	return nil
}

func writeFormat(dir string, process uuid.UUID) error {
	path := filepath.Join(dir, formatName)
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) //nolint:gosec // The user names the directory.
	if err != nil {
		return unusable(dir, err)
	}
	_, err = fmt.Fprintf(f, formatText, formatVersion, process)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return unusable(dir, err)
	}
	return nil
}

// Destroy deletes all state in a directory that is not in use. It leaves the empty lock file, and
// files that are not Freshet's. A missing directory is no error.
func Destroy(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	unlock, err := lock(dir)
	if err != nil {
		return err
	}
	// Data without a format file counts as damaged, so an interrupted Destroy leaves nothing usable.
	for _, name := range []string{formatName, dataName} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return errors.Join(unusable(dir, err), unlock())
		}
	}
	return unlock()
}
