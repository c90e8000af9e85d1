package operator_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/serde"
)

func TestChangeSerdeReadsJavasFlaggedTags(t *testing.T) {
	c, err := operator.ChangeSerde[string]{Inner: serde.String()}.Decode(new(serde.Context), []byte("\x02ba\x01\x05"))
	require.NoError(t, err)
	require.Equal(t, store.Change[string]{New: "b", HasNew: true, Old: "a", HasOld: true}, c)
}

func FuzzChangeSerde(f *testing.F) {
	for _, seed := range []string{"a\x01", "\x02ba\x02", "b\x00", "\x03", "\x7f\x02"} {
		f.Add([]byte(seed))
	}
	s := operator.ChangeSerde[string]{Inner: serde.String()}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := s.Decode(new(serde.Context), data)
		if err != nil {
			return
		}
		again, err := s.Append(new(serde.Context), []byte("x"), c)
		require.NoError(t, err)
		same, err := s.Decode(new(serde.Context), again[1:])
		require.NoError(t, err)
		require.Equal(t, c, same)
	})
}
