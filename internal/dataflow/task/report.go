package task

import (
	"fmt"
	"maps"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-go/freshet/internal/base/record"
)

// The task's own entries in commit metadata. No store can have such a name.
const (
	idleEntry     = "~idle"   // the event time that the wall clock has led to
	closedEntry   = "~closed" // the number of stages that CloseStages has done
	frontierEntry = "~next"   // the highest frontier so far, for alignment
	boundEntry    = "~end"    // the group's generation in which the task was at a bounded run's end

	// These are true only of the commit that has them, and are never merged. A release that knows
	// none of them carries them along, which shows by offsetEntry.
	reportPrefix   = "~:"
	offsetEntry    = reportPrefix + "at"
	watermarkEntry = reportPrefix + "w"
	reachedEntry   = reportPrefix + "r"
	behindEntry    = reportPrefix + "b"
	releasingEntry = reportPrefix + "u"
	heldPrefix     = reportPrefix + "h"
)

// Names are hashed, since all of a commit's metadata must fit in 4,096 bytes.
func hashedEntry(prefix, name string) string {
	return fmt.Sprintf("%s%08x", prefix, uint32(xxhash.Sum64String(name)))
}

func seenEntry(clock string) string  { return hashedEntry("~s", clock) }
func storeEntry(store string) string { return hashedEntry("~x", store) }

// MovedTo returns a task's commit at another offset of its partition. What it reports stays valid, since
// the task still holds what it held, and others go by that until it runs.
func MovedTo(c record.Commit, offset int64) record.Commit {
	if time, entries := DecodeMetadata(c.Metadata); entry(entries, offsetEntry) == c.Offset {
		entries[offsetEntry] = offset
		c.Metadata = EncodeMetadata(time, entries)
	}
	return record.Commit{Offset: offset, Metadata: c.Metadata}
}

// HeldEntry names the entry with the lowest time of a result that a task may yet release into a topic.
func HeldEntry(topic string) string { return hashedEntry(heldPrefix, topic) }

// closedPrefix starts the entries of [Op.ClosedBy]. They give way rather than have a commit refused.
const closedPrefix = "~w"

// AheadEntry has the latest event time of the tasks whose rows a restore has dealt out anew. A store's own
// latest time is then that of the fastest, so until its task has come as far, it expires by a watermark.
const AheadEntry = "~ahead"

// ClosedBy returns the highest position of a window that a clock has closed, which is committed with it.
func (op *Op) ClosedBy(c *EventClock) *int64 { return op.Clock(hashedEntry(closedPrefix, c.name)) }

// MigratedEntry names the entry that says which migration of a store the task has been through.
func MigratedEntry(store string) string { return hashedEntry("~m", store) }

// OtherRowsEntry names the entry that says that a table has rows which its input's log never had.
func OtherRowsEntry(store string) string { return hashedEntry("~r", store) }

// Commits returns what a commit would store for each input now. Until a Flush, it tells of the
// output that caches hold.
func (t *Task) Commits() map[record.TopicPartition]record.Commit {
	entries := make(map[string]int64, len(t.clocks))
	for name, value := range t.clocks {
		entries[name] = *value
	}
	reports := t.flow.relays || t.flow.marked // Routers may take a marked input over, and others then go by its commit.
	if reports && t.behind() {
		entries[behindEntry] = 1
	}
	releasing := t.Releasing()
	if releasing {
		reports, entries[releasingEntry] = true, 1
	}
	for _, n := range t.flow.nodes {
		held := n.held
		if releasing {
			held = n.settled // A release ends by itself, so even a loop can wait for it.
		}
		if n.Writes == "" || (n.Loops && !releasing) || held >= EndOfTime {
			continue
		}
		name, held := HeldEntry(n.Writes), max(0, held)
		if other, ok := entries[name]; ok {
			held = min(held, other)
		}
		entries[name] = held
	}
	commits := make(map[record.TopicPartition]record.Commit, len(t.inputs))
	for _, in := range t.inputs {
		if reports {
			entries[offsetEntry], entries[watermarkEntry], entries[reachedEntry] = in.next, in.watermark(), in.reached()
		}
		metadata := EncodeMetadata(in.time, entries)
		if len(metadata) > MaxMetadata {
			maps.DeleteFunc(entries, func(name string, _ int64) bool { return strings.HasPrefix(name, closedPrefix) })
			metadata = EncodeMetadata(in.time, entries)
		}
		commits[in.TopicPartition] = record.Commit{Offset: in.finished(), Metadata: metadata}
	}
	return commits
}

// Report is a task's progress, as of a commit. The output that led to it had been acknowledged.
type Report struct {
	// Inputs are in the order of the commits given.
	Inputs     []InputReport
	StreamTime int64
	entries    map[string]int64
}

// InputReport is how far a task had come in one input.
type InputReport struct {
	Offset int64
	// Time is the latest that it had processed. The others are as in a [Mark].
	Time, Watermark, Reached int64
}

// ReadReport reads the commits of a task's inputs. If Java or an earlier release wrote them, each
// input has come as far as its latest record, and nothing is held back.
func ReadReport(commits ...record.Commit) Report {
	r, current := Report{StreamTime: -1, entries: map[string]int64{}}, true
	for _, c := range commits {
		time, entries := DecodeMetadata(c.Metadata)
		// A partition that the task has only just been given has no commit, which says nothing of the others.
		current = current && (c.Metadata == "" || entry(entries, offsetEntry) == c.Offset)
		r.Inputs = append(r.Inputs, InputReport{c.Offset, time, entry(entries, watermarkEntry), entry(entries, reachedEntry)})
		r.StreamTime = max(r.StreamTime, time)
		for name, value := range entries {
			r.entries[name] = max(r.entries[name], value)
		}
	}
	if !current {
		maps.DeleteFunc(r.entries, func(name string, _ int64) bool { return strings.HasPrefix(name, reportPrefix) })
		for i := range r.Inputs {
			r.Inputs[i].Watermark, r.Inputs[i].Reached = r.Inputs[i].Time, r.Inputs[i].Time
		}
	}
	return r
}

func entry(entries map[string]int64, name string) int64 {
	if value, ok := entries[name]; ok {
		return value
	}
	return -1
}

// Held returns the lowest time of a result that the task may yet release into a topic, or NothingHeld.
func (r Report) Held(topic string) int64 {
	if held, ok := r.entries[HeldEntry(topic)]; ok {
		return held
	}
	return NothingHeld
}

// Behind reports whether a later watermark would have closed, expired or fired anything.
func (r Report) Behind() bool { return r.entries[behindEntry] > 0 }

// Releasing reports whether results were due that had yet to be passed on.
func (r Report) Releasing() bool { return r.entries[releasingEntry] > 0 }

// Frontier is the highest that [Task.ShareFrontier] had returned, or -1.
func (r Report) Frontier() int64 { return entry(r.entries, frontierEntry) }

// AtBound reports whether a bounded run leaves the rest of the task's input alone, in that
// generation of the group.
func (r Report) AtBound(generation int32) bool {
	return generation >= 0 && entry(r.entries, boundEntry) == int64(generation)
}

// ClosedStages is [Task.ClosedStages].
func (r Report) ClosedStages() int { return int(r.entries[closedEntry]) }

// StoreWatermark returns the event time past which nothing in a store had expired, and whether the
// store went by a watermark rather than by its own records.
func (r Report) StoreWatermark(store string) (time int64, lags bool) {
	if time, lags = r.entries[storeEntry(store)]; !lags {
		time = r.StreamTime
	}
	// The entry of the store's own name says up to where its final results are out.
	if out, final := r.entries[store]; final && r.Releasing() {
		time = min(time, out)
	}
	return time, lags
}
