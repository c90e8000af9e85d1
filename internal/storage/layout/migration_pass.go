package layout

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/storage/state"
)

// A migration has two halves. Each copy of a store marks the old values that it has or replays, and
// leaves them otherwise as they are. The task's owner then converts each marked value and logs it,
// before it processes anything. That record replaces the old one, and so the mark, in every copy.
//
// Neither half needs to remember how far it has come, and no mark ever reaches a changelog.

// oldMark starts a value that has yet to be converted.
const oldMark = "\xff\x00freshet.old\x00\xff"

// IsOld reports whether a value waits for its migration.
func IsOld(value []byte) bool { return bytes.HasPrefix(value, []byte(oldMark)) }

// marker marks the values that were written under an earlier version. With pending, it leaves those
// of a migration that has finished, since Java may have written later ones without a version.
func (v Version) marker(written []byte, pending bool) valueFunc {
	return func(part int, value []byte) []byte {
		if IsOld(value) || !v.supersedes(written, part) || (pending && !v.parts[part].migrating) {
			return value
		}
		return slices.Concat([]byte(oldMark), value)
	}
}

// read returns a changelog record as a format is to see it: without its version, and marked if it is old.
func (v Version) read(f Format, r, scratch *record.Record) *record.Record {
	var written []byte
	if n := len(r.Headers) - 1; n >= 0 && r.Headers[n].Key == MigrationHeader {
		*scratch = *r
		r, written, scratch.Headers = scratch, r.Headers[n].Value, r.Headers[:n]
	}
	if r.Key != nil && r.Value != nil && v.Migrating() {
		*scratch = *r
		r, scratch.Value = scratch, f.(migratable).mapLogged(r.Key, r.Value, v.marker(written, true))
	}
	return r
}

// Pass goes once through a partition, in steps of bounded size. Its owner commits after each.
type Pass struct {
	part   *state.Partition
	format migratable
	visit  func(local, stored []byte) error
	next   []byte
	// Converted counts the values that it has converted.
	Converted int64
}

// BetterRestored reports whether a copy from an earlier version should be restored rather than marked,
// if its changelog is whole. Only that has the keys under which a join's records are to be logged again.
func (v Version) BetterRestored() bool {
	_, join := v.spec.NewFormat().(*JoinRecords)
	return join
}

// Marking returns a pass that marks the values of a copy which was kept under an earlier version.
func (v Version) Marking(p *state.Partition, written []byte) *Pass {
	f, mark := v.spec.NewFormat().(migratable), v.marker(written, false)
	mapStored := f.mapStored
	if j, join := f.(*JoinRecords); join {
		j.spillAll(p)
		mapStored = j.markStored
	}
	return &Pass{part: p, format: f, visit: func(local, stored []byte) error {
		if marked := mapStored(local, stored, mark); len(marked) != len(stored) {
			p.Put(local, marked)
		}
		return nil
	}}
}

// Converting returns a pass that converts and logs the marked values. None may have more than maxBytes.
func (v Version) Converting(ctx context.Context, p *state.Partition, applicationID string, maxBytes int) *Pass {
	pass := &Pass{part: p, format: v.spec.NewFormat().(migratable)}
	var failure error
	convert := func(part int, value []byte) []byte {
		owner := v.parts[part].spec
		if !IsOld(value) || !v.parts[part].migrating || failure != nil {
			return value
		}
		value, err := owner.Migration.Convert(ctx, owner.Changelog(applicationID), value[len(oldMark):])
		if err == nil && len(value) > maxBytes {
			err = fmt.Errorf("the new value has %d bytes, which is over the changelog's limit of %d", len(value), maxBytes)
		}
		if pass.Converted++; err != nil {
			failure = fmt.Errorf("the migration %q failed for a value of the store %s, in partition %d: correct it and start again, and it goes on from there: %w",
				owner.Migration.Name, v.spec.Name, p.ID().Partition, err)
		}
		return value
	}
	pass.visit = func(local, stored []byte) error {
		if !bytes.Contains(stored, []byte(oldMark)) {
			return nil
		}
		before := pass.Converted
		converted := pass.format.mapStored(local, stored, convert)
		if failure == nil && pass.Converted > before {
			pass.format.relog(p, local, stored, converted)
			p.Put(local, converted)
		}
		return failure
	}
	return pass
}

// Step goes on until it has read or written about limit bytes, and reports whether it is done.
func (s *Pass) Step(limit int64) (done bool, err error) {
	// Rows are copied in small groups, so that no write happens during a scan.
	const groupBytes, rowOverhead = 64 << 10, 64
	for read := 0; !done && int64(read) < limit && s.part.PendingBytes() < limit; {
		var rows [][2][]byte
		end := read + int(min(limit, groupBytes))
		done = true
		for local, stored := range s.part.Scan(s.next, nil, false) {
			if read >= end {
				s.next, done = bytes.Clone(local), false
				break
			}
			rows, read = append(rows, [2][]byte{bytes.Clone(local), bytes.Clone(stored)}), read+len(local)+len(stored)+rowOverhead
		}
		for _, row := range rows {
			if err := s.visit(row[0], row[1]); err != nil {
				return false, err
			}
		}
	}
	return done, s.part.Err()
}
