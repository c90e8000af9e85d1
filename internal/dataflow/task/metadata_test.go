package task

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/internal/base/record"
)

func TestMetadataIsJavas(t *testing.T) {
	assert.Equal(t, "AgAAAAAAAAPo", EncodeMetadata(1000, map[string]int64{"unset": -1}))
	const withEntry = "AgAAAAAAAAPoAAAAAQAAAAFzAAAAAAAAA+g="
	assert.Equal(t, withEntry, EncodeMetadata(1000, map[string]int64{"s": 1000}))
	time, clocks := DecodeMetadata(withEntry)
	assert.Equal(t, int64(1000), time)
	assert.Equal(t, map[string]int64{"s": 1000}, clocks)

	for _, foreign := range []string{"", "kgo-1234", "AwAAAAAAAAPo", withEntry[:24]} {
		time, clocks := DecodeMetadata(foreign)
		assert.Equal(t, int64(-1), time, foreign)
		assert.Empty(t, clocks)
	}
}

func TestALaterReleasesEntriesSurviveACommit(t *testing.T) {
	tp := record.TopicPartition{Topic: "in"}
	later := record.Commit{Offset: 3, Metadata: EncodeMetadata(1000, map[string]int64{"~later": 7})}
	task := New(Env{}, 0)
	task.AddInput(tp, later, Role{})
	task.Touch()
	assert.Equal(t, later, task.Seal()[tp])
}

func FuzzDecodeMetadata(f *testing.F) {
	f.Add([]byte("\x02\x00\x00\x00\x00\x00\x00\x03\xe8\xff\xff\xff\xff\x00\x00\x00\x01s\x00\x00\x00\x00\x00\x00\x03\xe8"))
	f.Fuzz(func(t *testing.T, data []byte) {
		time, clocks := DecodeMetadata(base64.StdEncoding.EncodeToString(data))
		assert.GreaterOrEqual(t, time, int64(-1))
		assert.LessOrEqual(t, 12*len(clocks), len(data))
	})
}
