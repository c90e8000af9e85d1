package lineage_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/storage/lineage"
)

var topic, remade = [16]byte{1}, [16]byte{2}

func copyAt(offset int64) *lineage.Copy {
	return &lineage.Copy{TopicID: topic, Offset: offset, Shared: offset}
}

func TestJudge(t *testing.T) {
	type facts = lineage.Facts
	const resume, rebuild, stop = lineage.Resume, lineage.Rebuild, lineage.Stop
	// Each case starts from a log of 100 records and a marker, with a commit and a copy of all of them.
	for name, c := range map[string]struct {
		change func(*facts)
		action lineage.Action
		offset int64
	}{
		"a restart":                         {func(*facts) {}, resume, 100},
		"an older copy":                     {func(f *facts) { f.Copy = copyAt(40) }, resume, 40},
		"an empty disk":                     {func(f *facts) { f.Copy = nil }, rebuild, 0},
		"expired, same disk":                {func(f *facts) { f.Log.Start = 101 }, resume, 101},
		"expired, empty disk":               {func(f *facts) { f.Log.Start, f.Copy = 1, nil }, stop, 0},
		"expired, older copy":               {func(f *facts) { f.Log.Start, f.Copy = 50, copyAt(40) }, stop, 0},
		"expired behind a copy":             {func(f *facts) { f.Log.Start, f.Copy = 40, copyAt(40) }, resume, 40},
		"expired as the user has chosen":    {func(f *facts) { f.Log.Start, f.Log.StartMayMove, f.Copy = 50, true, copyAt(40) }, rebuild, 50},
		"expired, and accepted":             {func(f *facts) { f.Log.Start, f.MayStartEmpty, f.Copy = 50, true, nil }, rebuild, 50},
		"expired, Java's commit":            {func(f *facts) { f.Log.Start, f.Commit, f.Copy = 50, nil, nil }, rebuild, 50},
		"expired, Java's commit, same disk": {func(f *facts) { f.Log.Start, f.Commit, f.Log.Transactional = 101, nil, true }, resume, 101},
		"purged, empty disk":                {func(f *facts) { f.Log.Start, f.Commit.Floor, f.Copy = 50, 50, nil }, rebuild, 50},
		"purged, older copy":                {func(f *facts) { f.Log.Start, f.Commit.Floor, f.Copy, f.Expires = 50, 50, copyAt(40), true }, resume, 50},
		"remade":                            {func(f *facts) { f.Log.TopicID = remade }, stop, 0},
		"remade, and accepted":              {func(f *facts) { f.Log.TopicID, f.MayStartEmpty = remade, true }, rebuild, 0},
		"remade by a reset":                 {func(f *facts) { f.Log.TopicID, f.Commit = remade, nil }, rebuild, 0},
		"remade, never written":             {func(f *facts) { f.Log.TopicID, f.Commit.Offset = remade, 0 }, rebuild, 0},
		"a copy of an old topic":            {func(f *facts) { f.Copy.TopicID = remade }, rebuild, 0},
		"mirrored":                          {func(f *facts) { f.Log.TopicID, f.Log.End, f.Commit.Foreign = remade, 70, true }, rebuild, 0},
		"not mirrored":                      {func(f *facts) { f.Log.TopicID, f.Log.End, f.Commit.Foreign = remade, 0, true }, stop, 0},
		"truncated":                         {func(f *facts) { f.Log.End = 90 }, stop, 0},
		"truncated and grown":               {func(f *facts) { f.Copy.Shared = 90 }, stop, 0},
		"truncated and overwritten":         {func(f *facts) { f.Log.Overwritten = true }, stop, 0},
		"overwritten, and accepted":         {func(f *facts) { f.Log.Overwritten, f.MayStartEmpty = true, true }, rebuild, 0},
		"only a marker is lost":             {func(f *facts) { f.Log.End, f.Copy = 100, copyAt(101) }, resume, 100},
		"a standby that diverged":           {func(f *facts) { f.Copy = copyAt(95); f.Copy.Shared = 90 }, rebuild, 0},
		"tombstones dropped":                {func(f *facts) { f.Copy = copyAt(40); f.Copy.MayMissDeletes = true }, rebuild, 0},
		"only markers dropped":              {func(f *facts) { f.Copy.MayMissDeletes = true }, resume, 100},
		"the input was reset":               {func(f *facts) { f.Copy.Ahead, f.Commit = true, nil }, rebuild, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := facts{Copy: copyAt(100), Log: lineage.Log{TopicID: topic, End: 101}, Commit: &lineage.Commit{Mark: lineage.Mark{Topic: lineage.TopicID(topic), Offset: 100}}}
			c.change(&f)
			v := lineage.Judge(f)
			assert.Equal(t, c.action, v.Action, "%+v", v)
			assert.Equal(t, c.offset, v.Offset)
			assert.Equal(t, c.action == stop || f.MayStartEmpty, v.Loss != "")
		})
	}
}

func TestAStampHoldsOnlyAtItsOffset(t *testing.T) {
	mark := lineage.Mark{Topic: lineage.TopicID(topic), Offset: 100, Floor: 7, Last: lineage.Digest([]byte("k"), nil)}
	entries := map[string]int64{}
	lineage.NewStamp(lineage.ClusterID("c"), "in", topic, map[string]lineage.Mark{"log": mark}).AddTo(entries, 5, 4096)

	s, void := lineage.ReadStamp(entries, 5)
	require.False(t, void)
	got, _ := s.Changelog("log")
	assert.Equal(t, mark, got)
	assert.Equal(t, lineage.ClusterID("c"), s.Cluster)
	assert.True(t, s.Remade("in", remade))
	assert.False(t, s.Remade("in", topic))
	assert.False(t, s.Remade("in", [16]byte{}), "an old broker gives no ID")
	assert.False(t, s.Remade("other", remade), "Java copies one input's entries to the others")

	s, void = lineage.ReadStamp(entries, 6)
	assert.True(t, void)
	assert.Zero(t, s)
}

func TestMarksGiveWayWhole(t *testing.T) {
	marks := map[string]lineage.Mark{}
	for i := range 10 {
		marks[fmt.Sprint(i)] = lineage.Mark{Topic: 1, Offset: 9, Floor: 3}
	}
	for room := range 600 {
		entries, size, kept := map[string]int64{}, 0, 0
		lineage.NewStamp(1, "in", topic, marks).AddTo(entries, 5, room)
		for name := range entries {
			size += 12 + len(name)
		}
		require.LessOrEqual(t, size, room)
		s, _ := lineage.ReadStamp(entries, 5)
		for name, want := range marks {
			if got, ok := s.Changelog(name); ok {
				require.Equal(t, want, got)
				kept++
			}
		}
		require.Equal(t, min(max(room-45, 0)/54, 10), kept)
	}
}
