package twins

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/streams"
)

func TestTheTopologiesBuild(t *testing.T) {
	for _, top := range All {
		b := streams.NewBuilder()
		top.Add(b, "in-", "out")
		_, err := b.Build()
		require.NoError(t, err, top.Name)
	}
}
