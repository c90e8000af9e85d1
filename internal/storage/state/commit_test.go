package state

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// makeDeferrable makes the open writes large and logged, and changes no data.
func makeDeferrable(p *Partition) {
	p.SetLogged(true)
	p.Log(nil, nil, 0, nil)
	p.Put([]byte("filler"), make([]byte, deferBytes))
	p.Delete([]byte("filler"))
}

func TestAKilledProcessLosesOnlyAFewCommitsThatAreLogged(t *testing.T) {
	fs := vfs.NewCrashableMem()
	db := openFS(t, fs)
	logged, unlogged := partition(t, db, "logged"), partition(t, db, "unlogged")
	// kept returns a store's checkpoint after a kill, having checked its data against that.
	kept := func(store string) int {
		after := openFS(t, fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(1, 2))}))
		defer func() { require.NoError(t, after.Close()) }()
		p := partition(t, after, store)
		c, _ := p.Checkpoint()
		require.Len(t, collect(p, nil, nil, false), int(c.Offset))
		return int(c.Offset)
	}
	const commits = 2*maxDeferred + 10
	for commit := 1; commit <= commits; commit++ {
		makeDeferrable(logged)
		logged.Put(number(commit), nil)
		unlogged.Put(number(commit), make([]byte, deferBytes))
		require.NoError(t, commitAt(logged, int64(commit)))
		require.NoError(t, commitAt(unlogged, int64(commit)))
		require.LessOrEqual(t, db.deferred.used.Load(), db.deferred.limit)
	}
	assert.Equal(t, commits, kept("unlogged"))
	assert.Less(t, kept("logged"), commits)
	assert.GreaterOrEqual(t, kept("logged"), commits-maxDeferred)

	require.NoError(t, commitAt(logged, commits))
	assert.Equal(t, commits, kept("logged"), "a small commit takes the others with it")
	assert.Zero(t, db.deferred.used.Load())
}
