package engine

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/runtime/failure"
)

func TestWhatCountsAsOneStall(t *testing.T) {
	evicted := failure.Transient(errors.New("evicted"))
	at := func(partition int32, offset int64) error {
		return &task.Outage{At: record.Position{TopicPartition: record.TopicPartition{Topic: "in", Partition: partition}, Offset: offset}}
	}
	hourly := func(worked bool) error { return &task.Outage{Period: time.Hour.Milliseconds(), Worked: worked} }
	const afresh = -1
	type step struct {
		minute   int
		err      error
		progress bool
		stalled  int // in minutes
	}
	for name, steps := range map[string][]step{
		"the clock starts at a failure":    {{100, evicted, false, afresh}, {102, evicted, false, 2}, {103, evicted, true, afresh}},
		"one record among others' commits": {{0, at(0, 7), true, afresh}, {1, evicted, true, afresh}, {3, at(0, 7), true, 3}, {4, at(0, 8), true, afresh}},
		"records in turn":                  {{0, at(0, 7), true, afresh}, {1, at(1, 7), true, afresh}, {2, at(0, 7), true, 2}},
		"new records with no commit":       {{0, at(0, 7), true, afresh}, {2, at(0, 8), false, 2}},
		"a timer that never works":         {{0, hourly(false), true, afresh}, {61, hourly(false), true, 61}},
		"a timer that worked meanwhile":    {{0, hourly(false), true, afresh}, {61, hourly(true), true, afresh}},
		"a timer that failed long ago":     {{0, hourly(false), true, afresh}, {600, hourly(false), true, afresh}},
	} {
		s, began := newStalls(5*time.Minute), time.Now()
		for i, step := range steps {
			stalled, again := s.note(step.err, step.progress, began.Add(time.Duration(step.minute)*time.Minute))
			assert.Equal(t, step.stalled != afresh, again, "%s, step %d", name, i)
			assert.Equal(t, time.Duration(max(step.stalled, 0))*time.Minute, stalled, "%s, step %d", name, i)
		}
	}
}

func TestIdlingAllowsOnlyAFewFailedWrites(t *testing.T) {
	s, fruitless := newStalls(time.Minute), achieved{idled: true, writeFailed: true}
	for range 2 {
		for range maxIdleRetries {
			assert.True(t, s.progressed(fruitless))
			assert.True(t, s.progressed(achieved{idled: true}), "an idle app that is evicted")
			assert.False(t, s.progressed(achieved{writeFailed: true}))
		}
		assert.False(t, s.progressed(fruitless))
		assert.True(t, s.progressed(achieved{worked: true, idled: true, writeFailed: true}))
	}
}
