package main

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/google/uuid"

	"github.com/freshet-go/freshet/internal/storage/state"
)

const stateDir = "/state"

// disk is a state directory in memory, as one process has it.
type disk struct {
	// full, if set, is called for each write, which then fails.
	full atomic.Pointer[func()]

	mu     sync.Mutex
	fs     *vfs.MemFS
	id     uuid.UUID
	opened bool
}

func newDisk() *disk {
	fs := vfs.NewCrashableMem()
	must(fs.MkdirAll(stateDir, 0o700))
	root, err := fs.OpenDir("/")
	must(err)
	must(root.Sync())
	return &disk{fs: fs, id: uuid.New()}
}

// open stands for state.Open. An instance calls that again only after destroying damaged state.
func (d *disk) open(_ string, o state.Options) (*state.DB, error) {
	d.mu.Lock()
	if d.opened {
		empty := newDisk()
		d.fs, d.id = empty.fs, empty.id
	}
	d.opened = true
	fs, id := d.fs, d.id
	d.mu.Unlock()
	return state.OpenOn(errorfs.Wrap(fs, errorfs.InjectorFunc(d.refuse)), stateDir, id, o)
}

func (d *disk) identity() uuid.UUID {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.id
}

func (d *disk) refuse(op errorfs.Op) error {
	full := d.full.Load()
	if full == nil || (op.Kind != errorfs.OpCreate && op.Kind != errorfs.OpFileWrite && op.Kind != errorfs.OpFileWriteAt) {
		return nil
	}
	(*full)()
	return syscall.ENOSPC
}

// after returns the disk as it would be after a crash that keeps this share of unsynced blocks.
func (d *disk) after(percent int, random *rand.Rand) *disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &disk{fs: d.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random}), id: d.id}
}
