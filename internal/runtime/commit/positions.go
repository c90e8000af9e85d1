package commit

import (
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// FillIn makes a group's commits those that a start of the app would go on from, given the positions in
// its record. If the app is running, the positions must have been read first: one that is further can then
// only have been overtaken in the group. The manifest may be nil.
func FillIn(commits, positions Offsets, m *manifest.Manifest, cluster lineage.ID) {
	plain := m != nil && m.Guarantee == config.AtLeastOnce
	for tp, p := range positions {
		last, committed := commits[tp]
		own := StampOf(p)
		if own.Cluster != 0 && own.Cluster != cluster {
			continue
		}
		if !committed || plain && p.Offset > last.Offset && own.Cluster != 0 && own.SameInput(StampOf(last)) {
			commits[tp] = p
		}
	}
}
