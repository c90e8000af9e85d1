package layout

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
)

// Migration turns a store's values from an old type into the present one.
type Migration struct {
	Name string
	// From is the old values' schema.
	From string
	// Convert gives a value's new bytes. The topic is the store's changelog.
	Convert func(ctx context.Context, topic string, old []byte) ([]byte, error)
}

// History lists the migrations that a store has had.
type History struct {
	Names []string `json:"names"`
	// Unfinished is set until every task is known to have been through the last.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Last names the last migration, or gives "".
func (h History) Last() string {
	if len(h.Names) == 0 {
		return ""
	}
	return h.Names[len(h.Names)-1]
}

// ID stands for the last migration in changelogs and commits. It is 0 only if there is none.
func (h History) ID() uint32 {
	if len(h.Names) == 0 {
		return 0
	}
	return max(1, crc32.ChecksumIEEE([]byte(h.Last())))
}

// Histories has those of an app's stores, by name.
type Histories map[string]History

// With returns the histories once the stores have begun the migrations that they have not had.
func (hs Histories) With(specs []*Spec) Histories {
	after := Histories{}
	maps.Copy(after, hs)
	for _, s := range specs {
		if names := hs[s.Name].Names; s.Migration != nil && !slices.Contains(names, s.Migration.Name) {
			after[s.Name] = History{append(slices.Clip(names), s.Migration.Name), true}
		}
	}
	return after
}

// MigrationHeader ends the headers of each value that a store logs, from its first migration on. It
// has the ID of the last migration, so old and new values can always be told apart.
const MigrationHeader = "freshet.migration"

// Version is the form in which a store writes its values. It has one part, or for a store with the
// values of both sides of a join, the right's and the left's.
type Version struct {
	spec  *Spec
	parts []versionPart
}

type versionPart struct {
	spec *Spec
	id   uint32
	// migrating is set if values of an earlier version may be alive.
	migrating bool
}

// Version returns a store's.
func (hs Histories) Version(spec *Spec) Version {
	v, owners := Version{spec: spec}, spec.Sides
	if owners == nil {
		owners = []*Spec{spec}
	}
	for _, s := range owners {
		h := hs[s.Name]
		v.parts = append(v.parts, versionPart{s, h.ID(), h.Unfinished && s.Migration != nil && s.Migration.Name == h.Last()})
	}
	return v
}

// Migrating reports whether the store may have values to convert.
func (v Version) Migrating() bool {
	return slices.ContainsFunc(v.parts, func(p versionPart) bool { return p.migrating })
}

// Bytes returns the value of [MigrationHeader], or nil if there has been no migration.
func (v Version) Bytes() (ids []byte) {
	if !slices.ContainsFunc(v.parts, func(p versionPart) bool { return p.id != 0 }) {
		return nil
	}
	for _, p := range v.parts {
		ids = binary.BigEndian.AppendUint32(ids, p.id)
	}
	return ids
}

// Label has a partition give its changelog records this version.
func (v Version) Label(p *state.Partition) {
	var h serde.Header
	if ids := v.Bytes(); ids != nil {
		h = serde.Header{Key: MigrationHeader, Value: ids}
	}
	p.SetLogHeader(h)
}

// supersedes reports whether a part's values are old, if they were written under a version with those bytes.
func (v Version) supersedes(written []byte, part int) bool {
	id := v.parts[part].id
	return id != 0 && (len(written) != 4*len(v.parts) || binary.BigEndian.Uint32(written[4*part:]) != id)
}
