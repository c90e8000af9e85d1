package task

import "slices"

// A table may have only Kafka timestamps, while a stream that looks it up takes its time from its
// contents. The two cannot be compared: a table that was loaded today would follow all of last week's
// records. So its rows keep the place among the stream's records at which they were written, as in a
// live run, and they move no clock.

// placeTables sets the time that the head of each such table is ordered by, given the other heads.
func (t *Task) placeTables() {
	for _, table := range t.flow.byWriteOrder {
		if table.loaded {
			table.headTime = table.placeAmongStreams()
		}
	}
}

// placeAmongStreams returns a time after each head that was written before the table's, or else before them all.
func (in *Input) placeAmongStreams() int64 {
	first, after := in.task.streamTime, int64(-1)
	for _, stream := range in.task.inputs {
		if !stream.loaded || !slices.Contains(stream.tables, in) {
			continue
		}
		if first = min(first, stream.headTime); !stream.Restamped && stream.head.Time < in.head.Time {
			after = max(after, stream.headTime+1)
		}
	}
	return max(first, after)
}

// sharesClock reports whether one input's progress in time says anything of the other's head.
func (in *Input) sharesClock(other *Input) bool { return !in.ByWriteOrder && !other.ByWriteOrder }
