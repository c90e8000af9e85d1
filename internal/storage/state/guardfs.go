package state

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// damagedName is a file that tells the next Open about damage that only a later read found.
const damagedName = "DAMAGED"

// guardFS stands between Pebble and the disk, because Pebble answers a failed write of its log or
// manifest by panicking, and a failed flush by retrying for ever while writers wait.
//
// The first failure freezes the directory, just as a crash at that moment would have. Pebble is
// then told that its writes succeed, and new files go to memory, so that whatever is under way ends
// and the database can be closed. No commit or compaction starts after a failure, which bounds
// that memory.
type guardFS struct {
	vfs.FS
	dir    string
	shadow *vfs.MemFS // files made after the failure, by base name
	cause  atomic.Pointer[error]
}

func newGuardFS(fs vfs.FS, dir string) *guardFS {
	return &guardFS{FS: fs, dir: dir, shadow: vfs.NewMem()}
}

func (g *guardFS) failure() error {
	if err := g.cause.Load(); err != nil {
		return *err
	}
	return nil
}

// failRead records an error that did not come from writing, and returns the first failure. Unless
// the system is plainly to blame, the files are.
func (g *guardFS) failRead(err error) error {
	if systemsFault(err) {
		err = fmt.Errorf("cannot use the state in %q: %w; check its permissions, free space and the limit on open files", g.dir, err)
		g.cause.CompareAndSwap(nil, &err)
		return g.failure()
	}
	err = fmt.Errorf("%w in %q: %w", ErrDamaged, g.dir, err)
	if g.cause.CompareAndSwap(nil, &err) {
		// Without the mark, the next run would merely find the damage later.
		if f, err := g.FS.Create(g.PathJoin(g.dir, damagedName), vfs.WriteCategoryUnspecified); err == nil {
			_ = f.Close()
		}
	}
	return g.failure()
}

func systemsFault(err error) bool {
	codes := []syscall.Errno{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOSPC, syscall.EROFS}
	if runtime.GOOS == "windows" {
		// Too many files, no memory, write-protected, in use or locked by another process, disk full.
		codes = []syscall.Errno{4, 8, 14, 19, 32, 33, 39, 112}
	}
	code, _ := errors.AsType[syscall.Errno](err)
	return errors.Is(err, fs.ErrPermission) || slices.Contains(codes, code)
}

// write runs op unless the directory is frozen, and reports whether it took effect.
func (g *guardFS) write(op func() error) bool {
	if g.failure() != nil {
		return false
	}
	err := op()
	if err == nil {
		return true
	}
	if errors.Is(err, fs.ErrNotExist) {
		_ = g.failRead(err) // someone has deleted our files
		return false
	}
	failure := fmt.Errorf("cannot write the state in %q: %w; free some space or repair the disk, or move state.dir, and start again", g.dir, err)
	g.cause.CompareAndSwap(nil, &failure)
	return false
}

func (g *guardFS) create(name string, op func() (vfs.File, error)) (vfs.File, error) {
	var f vfs.File
	if !g.write(func() (err error) { f, err = op(); return err }) {
		return g.shadow.Create(g.PathBase(name), vfs.WriteCategoryUnspecified)
	}
	guarded := &guardFile{File: f, fs: g, table: strings.HasSuffix(name, ".sst"), log: strings.HasSuffix(name, ".log")}
	if guarded.table {
		return newTableFile(guarded), nil
	}
	return guarded, nil
}

func (g *guardFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.Create(name, category) })
}

func (g *guardFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.ReuseForWrite(old, name, category) })
}

func (g *guardFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if f, err := g.shadow.Open(g.PathBase(name)); err == nil {
		return f, nil
	}
	return g.FS.Open(name, opts...)
}

func (g *guardFS) Stat(name string) (vfs.FileInfo, error) {
	if g.failure() != nil {
		if info, err := g.shadow.Stat(g.PathBase(name)); err == nil {
			return info, nil
		}
	}
	return g.FS.Stat(name)
}

func (g *guardFS) OpenDir(name string) (vfs.File, error) {
	f, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &guardFile{File: f, fs: g}, nil
}

// Link may fail harmlessly, as on file systems without links: Pebble then copies.
func (g *guardFS) Link(old, name string) error {
	if err := g.failure(); err != nil {
		return err
	}
	return g.FS.Link(old, name)
}

func (g *guardFS) Rename(old, name string) error {
	g.write(func() error { return g.FS.Rename(old, name) })
	return nil
}

func (g *guardFS) Remove(name string) error {
	if g.failure() != nil {
		return nil //nolint:nilerr // The frozen manifest may still need the file.
	}
	return g.FS.Remove(name)
}

// Lock does nothing, as the state directory has a lock of its own.
func (g *guardFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (g *guardFS) Unwrap() vfs.FS { return g.FS }

// guardFile is a file or directory that is open for writing.
type guardFile struct {
	vfs.File
	fs *guardFS
	// A table is read back, so its writer must learn of a failure. Pebble copes with that.
	table bool
	// The log is synced only when it is closed, before the next one begins. A commit then costs no
	// fsync but still outlives the process, and a power cut loses only the latest ones.
	log bool
}

func (f *guardFile) do(op func() error) error {
	if !f.fs.write(op) && f.table {
		return f.fs.failure()
	}
	return nil
}

func (f *guardFile) Write(p []byte) (int, error) {
	if err := f.do(func() error { _, err := f.File.Write(p); return err }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *guardFile) Sync() error {
	if f.log {
		return nil
	}
	return f.do(f.File.Sync)
}

func (f *guardFile) SyncData() error {
	if f.log {
		return nil
	}
	return f.do(f.File.SyncData)
}

func (f *guardFile) SyncTo(length int64) (full bool, err error) {
	err = f.do(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, err
}

// Preallocate does nothing: it only makes fsyncs cheaper.
func (f *guardFile) Preallocate(_, _ int64) error { return nil }

func (f *guardFile) Close() error {
	if f.log {
		f.fs.write(f.File.Sync)
	}
	if err := f.File.Close(); err != nil {
		return f.do(func() error { return err })
	}
	return nil
}

var tableBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

// tableFile gathers a table's blocks, each of which Pebble would write with a system call of its
// own. Nothing reads a table until it has been synced.
type tableFile struct {
	*guardFile
	buffer *bufio.Writer
}

func newTableFile(f *guardFile) *tableFile {
	buffer, _ := tableBuffers.Get().(*bufio.Writer)
	buffer.Reset(f)
	return &tableFile{f, buffer}
}

func (f *tableFile) Write(p []byte) (int, error) { return f.buffer.Write(p) }
func (f *tableFile) Sync() error                 { return cmp.Or(f.buffer.Flush(), f.guardFile.Sync()) }
func (f *tableFile) SyncData() error             { return cmp.Or(f.buffer.Flush(), f.guardFile.SyncData()) }

func (f *tableFile) SyncTo(length int64) (full bool, err error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.guardFile.SyncTo(length)
}

func (f *tableFile) Close() (err error) {
	if f.buffer != nil {
		err = f.buffer.Flush()
		f.buffer.Reset(nil)
		tableBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return cmp.Or(err, f.guardFile.Close())
}
