package operator

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func TestListedKeysAreThoseOfAScan(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		part, err := state.OpenMemory().Partition(state.ID{Store: "s"}, true)
		require.NoError(t, err)
		g, random := &keyGroups{part: part}, rand.New(rand.NewPCG(seed, 3))
		padding := strings.Repeat("x", int(seed)*500) // Long keys fill the lists.
		for range 4000 {
			prefix := fmt.Appendf(nil, "%02d/", random.IntN(1+int(seed%2)*maxLists))
			key := fmt.Appendf(nil, "%s%02d%s", prefix, random.IntN(90), padding)
			if stored := random.IntN(2) == 0; stored {
				state.PutValue(part, key, []byte{1}, 0)
				g.changed(prefix, key, true)
			} else {
				part.Delete(key)
				g.changed(prefix, key, false)
			}
			first, limit := fmt.Appendf(nil, "%s%02d", prefix, random.IntN(90)), 1+random.IntN(3)*random.IntN(30)
			var want, got []string
			for key := range part.Scan(first, layout.PrefixEnd(prefix), false) {
				want = append(want, string(key[:5]))
			}
			for key := range g.from(prefix, first) {
				if got = append(got, string(key[:5])); len(got) == limit {
					break
				}
			}
			require.Equal(t, want[:min(limit, len(want))], got, "seed %d", seed)
		}
		require.NotEmpty(t, g.lists)
	}
}
