package store

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCacheIndexAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, keys := range []int{3, 12, 500} {
		var index cacheIndex
		model := map[string]*entry{}
		for range 20_000 {
			n := random.IntN(keys)
			key := strings.Repeat(strconv.Itoa(n), n%40) // empty, short and long ones
			e := index.get([]byte(key))
			require.True(t, e == model[key], "the entry of %q", key)
			switch {
			case random.IntN(500) == 0:
				asked := 0
				listed := len(model)
				index.retain(func(e *entry) bool {
					asked++
					if random.IntN(2) == 0 {
						delete(model, string(e.key))
					}
					return model[string(e.key)] != nil
				})
				require.Equal(t, listed, asked)
			case e == nil:
				model[key] = new(entry)
				index.add(model[key], []byte(key))
			case random.IntN(2) == 0:
				index.remove(e)
				delete(model, key)
			}
		}
		require.Equal(t, len(model), index.count)
	}
}
