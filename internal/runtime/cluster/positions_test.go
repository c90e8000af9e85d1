package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/commit"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

func TestAPositionThatLandsLateSupersedesNoCommit(t *testing.T) {
	at := func(offset, logged, floor int64) record.Commit {
		marks := map[string]lineage.Mark{"log": {Topic: 1, Offset: logged, Floor: floor}}
		return commit.WithStamp(record.Commit{Offset: offset}, lineage.NewStamp(1, "in", [16]byte{1}, marks))
	}
	earlier := at(5, 60, 47)
	for _, later := range []record.Commit{at(6, 60, 47), at(5, 61, 47), at(5, 60, 49)} {
		assert.True(t, supersedes(later, earlier))
		assert.False(t, supersedes(earlier, later))
		assert.False(t, supersedes(later, later))
	}
}
