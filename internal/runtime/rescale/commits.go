package rescale

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// The entries of commit metadata that speak of one partition. docs/formats.md describes them all.
const (
	ownPrefix      = "~:"
	offsetEntry    = "~:at"
	watermarkEntry = "~:w"
	reachedEntry   = "~:r"
)

// progress is a commit's metadata, without its stamp.
type progress struct {
	time, watermark, reached int64
	// reports is set if the task tells others how far it has come.
	reports bool
	entries map[string]int64
}

func entry(entries map[string]int64, name string) int64 {
	if value, ok := entries[name]; ok {
		return value
	}
	return -1
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func readProgress(c record.Commit) progress {
	time, entries := task.DecodeMetadata(c.Metadata)
	p := progress{time: time, watermark: time, reached: time, reports: entry(entries, offsetEntry) == c.Offset, entries: entries}
	if p.reports {
		p.watermark, p.reached = entry(entries, watermarkEntry), entry(entries, reachedEntry)
	}
	maps.DeleteFunc(entries, func(name string, _ int64) bool {
		ofTask := p.reports && hasPrefix(name, "~:h", "~:b", "~:u")
		// These are of a generation of the group, of local disks, and of a sink's checkpoint.
		return hasPrefix(name, "~end", "~era", "~sink") || strings.HasPrefix(name, ownPrefix) && !ofTask
	})
	return p
}

// finish returns the commit at an offset of the topic through which a task gets an input.
func (s *sub) finish(p progress, input string, offset int64) record.Commit {
	entries := map[string]int64{}
	maps.Copy(entries, p.entries)
	if p.reports {
		entries[offsetEntry], entries[watermarkEntry], entries[reachedEntry] = offset, p.watermark, p.reached
	}
	for _, topic := range s.internalTopics() {
		if held, ok := p.entries[task.HeldEntry(topic)]; ok {
			delete(entries, task.HeldEntry(topic))
			entries[task.HeldEntry(s.Rename(topic))] = held
		}
	}
	for _, store := range s.Stores {
		// A row that its partition of the input lacks is no longer proof of a missed delete.
		if store.Table && (s.target.Inputs[store.Input].Remade || s.homes[input] != nil) {
			entries[task.OtherRowsEntry(store.Name)] = 1
		}
		if store.Input != "" && s.target.Inputs[store.Input].Remade {
			maps.DeleteFunc(entries, func(name string, _ int64) bool { return strings.HasPrefix(name, task.SkippedPrefix(store.Input)) })
		}
	}
	return record.Commit{Offset: offset, Metadata: task.EncodeMetadata(p.time, entries)}
}

// commitOutside adds the commit of an outside partition, unless the app is to find its own start there.
func (s *sub) commitOutside(tp record.TopicPartition, p progress) {
	now := s.target.Inputs[tp.Topic]
	if saved, ok := s.cut.Commits[tp]; now.Offsets != nil {
		s.Commits[tp] = s.finish(p, tp.Topic, now.Offsets[tp.Partition])
	} else if ok {
		c := s.finish(p, tp.Topic, saved.Offset)
		c.Epoch = saved.Epoch
		s.Commits[tp] = c
	}
}

// carryOutside has each partition of an outside topic go on from its own commit, if it has one to go by.
func (s *sub) carryOutside(topic string) {
	now, before := s.target.Inputs[topic], s.cut.Partitions[topic]
	var merged *progress
	if now.Remade && now.Partitions != before && (len(s.Stores) == 0 || s.Routings[topic].Routers > 0) {
		merged = new(s.mergedProgress(before, func(p int32) record.Commit { return s.cut.Commits[at(topic, p)] }))
	}
	for p := range now.Partitions {
		if tp := at(topic, p); merged != nil {
			s.commitOutside(tp, *merged)
		} else {
			s.commitOutside(tp, readProgress(s.cut.Commits[tp]))
		}
	}
}

// onlyTimes leaves a routed topic's commits with what routers need. If the app writes that topic, its time is no watermark.
func (s *sub) onlyTimes(topic string) {
	for tp, c := range s.Commits {
		if tp.Topic == topic {
			time, entries := task.DecodeMetadata(c.Metadata)
			maps.DeleteFunc(entries, func(name string, _ int64) bool {
				return name != offsetEntry && name != watermarkEntry && name != reachedEntry
			})
			c.Metadata = task.EncodeMetadata(time, entries)
			s.Commits[tp] = c
		}
	}
}

// mergedProgress returns that of the slowest partition, without entries.
func (s *sub) mergedProgress(partitions int32, commit func(partition int32) record.Commit) progress {
	m := progress{time: math.MaxInt64, watermark: math.MaxInt64, reached: math.MaxInt64}
	for partition := range max(partitions, 1) {
		p := readProgress(commit(partition))
		m.time, m.watermark, m.reached, m.reports = min(m.time, p.time), min(m.watermark, p.watermark), min(m.reached, p.reached), m.reports || p.reports
	}
	return m
}

// lastCommit returns the one from which a task of the cut would go on in an input.
func (s *sub) lastCommit(in graph.InputOutline, partition int32) record.Commit {
	c, ok := s.cut.Commits[at(s.read(in), partition)]
	if !ok && s.read(in) != in.Topic { // The input has only just begun to be routed.
		return s.cut.Commits[at(in.Topic, partition%max(1, s.cut.Partitions[in.Topic]))]
	}
	return c
}

// taskEntries returns those of one of the cut's tasks, as it would read them.
func (s *sub) taskEntries(partition int32) map[string]int64 {
	entries := map[string]int64{}
	for _, in := range s.Inputs {
		for name, value := range readProgress(s.lastCommit(in, partition)).entries {
			entries[name] = max(entries[name], value)
		}
	}
	return entries
}

// mergedEntries returns those with which any of the sub-topology's keys can go on.
func (s *sub) mergedEntries() map[string]int64 {
	var count int32
	for _, in := range s.Inputs {
		count = max(count, s.homeCount(in.Topic))
	}
	tasks, merged, ahead := make([]map[string]int64, count), map[string]int64{}, int64(-1)
	for p := range tasks {
		tasks[p] = s.taskEntries(int32(p))
		maps.Copy(merged, tasks[p])
		for _, in := range s.Inputs {
			ahead = max(ahead, readProgress(s.lastCommit(in, int32(p))).time, entry(tasks[p], task.AheadEntry))
		}
	}
	for name := range merged {
		values := make([]int64, count)
		for p, entries := range tasks {
			values[p] = entry(entries, name)
		}
		merged[name] = s.merge(name, values)
	}
	merged[task.AheadEntry] = max(0, ahead)
	for _, store := range s.Stores {
		latestPair(merged, tasks, "~e:t:"+store.Name, "~e:s:"+store.Name)
		latestPair(merged, tasks, "~e:T:"+store.Name, "~e:S:"+store.Name)
	}
	return merged
}

// merge makes one value of each task's, where -1 is none. Clocks go back to the slowest, so that no record
// which is still to come is late, and nothing closes or expires early.
func (s *sub) merge(name string, values []int64) (merged int64) {
	store, counts := strings.CutSuffix(name, "#")
	switch {
	case counts && slices.ContainsFunc(s.Stores, func(o graph.StoreOutline) bool { return o.Name == store && o.Windows != nil }), name == "~tasks":
		return -1
	case counts: // A buffer numbers its next record after all that it may have been given.
		for _, value := range values {
			merged += value + 1
		}
		return merged
	case strings.HasPrefix(name, "~:h"):
		return slices.Min(slices.DeleteFunc(values, func(held int64) bool { return held < 0 }))
	case hasPrefix(name, "~s", "~r", "~:b", "~:u"): // The latest time seen closes nothing without the watermark.
		return slices.Max(values)
	case strings.Contains(name, "@") || strings.HasPrefix(name, "~x"): // A task would guess one that is missing.
		return max(0, slices.Min(values))
	}
	return slices.Min(values)
}

// latestPair takes a time and its sequence number from the task with the latest.
func latestPair(merged map[string]int64, tasks []map[string]int64, time, sequence string) {
	if _, used := merged[time]; used {
		latest := slices.MaxFunc(tasks, func(a, b map[string]int64) int {
			return slices.Compare([]int64{entry(a, time), entry(a, sequence)}, []int64{entry(b, time), entry(b, sequence)})
		})
		merged[time], merged[sequence] = entry(latest, time), entry(latest, sequence)
	}
}
