package record_test

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

// counts end with one that shows the whole hash.
var counts = []int32{1, 2, 3, 7, 12, 1000, math.MaxInt32}

// keys have every length of tail, and start with the empty one.
func keys() [][]byte {
	random, all := rand.NewChaCha8([32]byte{}), make([][]byte, 5000)
	for i := range all {
		all[i] = make([]byte, i%67)
		_, _ = random.Read(all[i])
	}
	return all
}

func TestPartitionForAgreesWithJava(t *testing.T) {
	kafkatest.RequireKafka(t)
	all := keys()
	var lines strings.Builder
	for _, key := range all {
		lines.WriteString(hex.EncodeToString(key) + "\n")
	}
	var complaints strings.Builder
	java := apache.Java(t.Context(), "testdata/Murmur.java")
	java.Stdin, java.Stderr = strings.NewReader(lines.String()), &complaints
	out, err := java.Output()
	require.NoError(t, err, complaints.String())

	hashes := strings.Fields(string(out))
	require.Len(t, hashes, len(all))
	for i, key := range all {
		hash, err := strconv.ParseInt(hashes[i], 10, 32)
		require.NoError(t, err)
		for _, n := range counts {
			require.Equal(t, int32(hash)%n, record.PartitionFor(key, n), "key %x among %d", key, n)
		}
	}
}

func TestPartitionForAgreesWithFranz(t *testing.T) {
	theirs := kgo.StickyKeyPartitioner(nil).ForTopic("any")
	for _, key := range keys() {
		for _, n := range counts {
			require.EqualValues(t, theirs.Partition(&kgo.Record{Key: key}, int(n)), record.PartitionFor(key, n), "key %x among %d", key, n)
		}
	}
}
