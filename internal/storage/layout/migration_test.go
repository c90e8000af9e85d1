package layout_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

type noWatermark struct{}

func (noWatermark) StoreWatermark(string) (int64, bool) { return -1, false }

func exclaiming(spec *layout.Spec) *layout.Spec {
	spec.Migration = &layout.Migration{Name: "m", Convert: func(_ context.Context, _ string, old []byte) ([]byte, error) {
		return append(bytes.Clone(old), '!'), nil
	}}
	return spec
}

// migrateByRow converts one row, restores a new copy from the changelog, and so on until none is left.
func migrateByRow(t *testing.T, spec *layout.Spec, changelog []record.Record) *state.Partition {
	version := layout.Histories{}.With(append([]*layout.Spec{spec}, spec.Sides...)).Version(spec)
	for {
		db := state.OpenMemory()
		t.Cleanup(func() { assert.NoError(t, db.Close()) })
		p, err := db.Partition(state.ID{Store: spec.Name}, true)
		require.NoError(t, err)
		replay := spec.NewReplay(noWatermark{})
		replay.SetVersion(version)
		for _, r := range changelog {
			require.NoError(t, replay.Apply(p, &r))
		}
		require.NoError(t, db.Commit(p.Seal()))
		p.SetLogged(true)
		version.Label(p)
		pass := version.Converting(t.Context(), p, "app", 100)
		for done := false; !done && pass.Converted == 0; {
			done, err = pass.Step(1)
			require.NoError(t, err)
		}
		if pass.Converted == 0 {
			return p
		}
		for r := range p.Seal().Log.All() {
			require.NotContains(t, string(r.Value), "freshet.old")
			changelog = append(changelog, r)
		}
		require.Less(t, len(changelog), 100, "a value is converted again and again")
	}
}

func TestAMigrationOfOneSideOfAJoinConvertsItsWaitingRecords(t *testing.T) {
	const right, left = 0, 1
	spec, area, headers := layout.Unmatched("u"), layout.UnmatchedDeferrals(), []serde.Header{{Key: "h", Value: []byte("v")}}
	spec.Sides = []*layout.Spec{layout.JoinWindow("r", 1, 1), exclaiming(layout.JoinWindow("l", 1, 1))}
	entries := func(leftValue string) (records []record.Record) {
		for side, value := range [][]byte{right: []byte("r"), left: []byte(leftValue)} {
			list := layout.AppendParked(nil, nil, byte(side), layout.Parked{Value: value})
			records = append(records,
				record.Record{Key: []byte{8: byte(side), 'k'}, Value: layout.AppendParked(nil, list, byte(side), layout.Parked{Value: value, Headers: headers})},
				record.Record{Key: append(bytes.Clone(area.Prefix), byte(side)), Value: area.Entry(layout.Deferred{Side: byte(side), Key: []byte("k"), Value: value, Headers: headers})})
		}
		return records
	}
	p := migrateByRow(t, spec, entries("l"))
	for _, want := range entries("l!") {
		got, _, _ := state.GetValue(p, want.Key)
		assert.Equal(t, want.Value, got)
	}
}

func TestAMigrationConvertsTheDeferredRecordsOfAGraceBuffer(t *testing.T) {
	area := layout.GraceDeferrals()
	entry := func(value string) []byte {
		return area.Entry(layout.Deferred{Key: []byte("k"), Value: []byte(value), Time: 5})
	}
	got, _, _ := state.GetValue(migrateByRow(t, exclaiming(layout.GraceBuffer("g")), []record.Record{{Key: area.Prefix, Value: entry("v")}}), area.Prefix)
	assert.Equal(t, entry("v!"), got)
}

func TestAnInterruptedMigrationKeepsEachRecordOfAJoinOnce(t *testing.T) {
	spec := exclaiming(layout.JoinWindow("j", 1000, 1000))
	var changelog []record.Record
	for _, value := range []string{"a", "a!", "a", ""} { // Java can repeat a sequence number.
		changelog = append(changelog, record.Record{Key: []byte{'k', 8: 7, 12: 1}, Value: []byte(value)})
	}
	var got []string
	for e := range spec.NewFormat().Scan(migrateByRow(t, spec, changelog), layout.All()) {
		got = append(got, string(e.Value))
	}
	assert.Equal(t, []string{"a!", "a!!", "a!", "!"}, got)
}
