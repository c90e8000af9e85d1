package lineage

import "fmt"

// Facts are what is known of one partition of a store.
type Facts struct {
	// Copy is nil if there is no local data.
	Copy *Copy
	Log  Log
	// Commit is nil if the task's last commit says nothing of this changelog, as Java's do not.
	Commit *Commit
	// Expires says that the store drops by event time all that lies before the commit's floor.
	Expires bool
	// MayStartEmpty is the user's leave to go on with whatever the log has.
	MayStartEmpty bool
}

// Commit is what a task's commit says of one changelog.
type Commit struct {
	Mark
	// Foreign says that it was made on another cluster.
	Foreign bool
}

// Copy is how far local data has come, and what a replay from there has met.
type Copy struct {
	TopicID [16]byte
	Offset  int64
	// Shared is the offset up to which the log is the one that the copy read: Offset, unless a fetch
	// has said that they diverge.
	Shared int64
	// MayMissDeletes says that compaction has removed records after Offset, and that the copy has been
	// behind for longer than the topic keeps tombstones.
	MayMissDeletes bool
	// Ahead says that it has records of an input which the task is to process again.
	Ahead bool
}

// Log is a changelog partition.
type Log struct {
	TopicID    [16]byte
	Start, End int64
	// StartMayMove says that nothing before Start counts as lost: the topic is only compacted, or the
	// user has chosen its retention.
	StartMayMove bool
	// Transactional says that a marker follows the last record of each commit.
	Transactional bool
	// Overwritten says that something else stands where the commit's last record was.
	Overwritten bool
}

// Action is what to do with a copy.
type Action int

// The actions.
const (
	Resume  Action = iota // keep it, and replay from Verdict.Offset
	Rebuild               // wipe it, and replay from there
	Stop                  // leave it as it is, since the store cannot be made whole
)

// Verdict is an action with its grounds.
type Verdict struct {
	Action Action
	Offset int64
	// Unfit says why a copy is rebuilt. Loss says what the log has lost: it is the cause of a Stop, or
	// was accepted by MayStartEmpty.
	Unfit, Loss string
}

// Judge gives the verdict. It wipes a copy only if the log can replace it, or the user has said so.
// Any verdict but to resume at the copy's own offset must rest on fetches, and on a stable commit.
func Judge(f Facts) Verdict {
	c := f.Copy
	v := Verdict{Action: Rebuild, Offset: f.Log.Start, Unfit: f.unfit(), Loss: f.lostEnd()}
	switch {
	case c != nil && v.Unfit == "":
		v.Action, v.Offset = Resume, c.Offset
	case v.Loss != "":
	case c != nil && !c.Ahead && c.TopicID == f.Log.TopicID && (f.complete() || f.missedOnlyExpired()):
		v = Verdict{Action: Resume, Offset: max(f.Log.Start, min(c.Shared, f.Log.End))}
	default:
		v.Loss = f.lostStart()
	}
	if v.Loss != "" && !f.MayStartEmpty {
		return Verdict{Action: Stop, Loss: v.Loss}
	}
	return v
}

// Whole reports whether a log is known to have all that a commit, which may be nil, needs.
func Whole(log Log, commit *Commit) bool {
	f := Facts{Log: log, Commit: commit}
	return Judge(f).Loss == "" && (f.marked() || log.Start == 0 && log.End > 0)
}

// marked reports whether the commit names records of a changelog on this cluster.
func (f Facts) marked() bool { return f.Commit != nil && !f.Commit.Foreign && f.Commit.Offset > 0 }

// complete reports whether the copy has all that was committed. Whatever else it has missed, or has
// beyond the log, is then markers and uncommitted writes.
func (f Facts) complete() bool {
	switch c := f.Copy; {
	case c == nil:
		return false
	case f.Commit != nil && !f.Commit.Foreign:
		return !f.Commit.Topic.Differs(c.TopicID) && c.Offset >= f.Commit.Offset
	default:
		// With no word from the commit, it is so if the log is empty and all that it missed is a marker.
		return f.Log.Transactional && f.Log.Start == c.Offset+1 && f.Log.End == f.Log.Start && c.Shared == c.Offset
	}
}

// missedOnlyExpired reports whether all that was purged ahead of the copy has expired anyway.
func (f Facts) missedOnlyExpired() bool {
	c := f.Copy
	return f.Expires && f.marked() && c.Shared == c.Offset && c.Offset < f.Log.Start && f.Log.Start <= f.Commit.Floor
}

// lostEnd says how the log has lost the last that was committed. No copy can go on from that, since
// its writes would follow a history that no other instance can read.
func (f Facts) lostEnd() string {
	switch {
	case f.Commit != nil && f.Commit.Foreign && f.Commit.Offset > f.Commit.Floor && f.Log.End == 0:
		return "is empty, though on the cluster that the offsets come from it had records"
	case !f.marked():
		return ""
	case f.Commit.Topic.Differs(f.Log.TopicID):
		return "was deleted and created again"
	case f.Log.End < f.Commit.Offset:
		return fmt.Sprintf("has lost committed records: it ends at offset %d, and had reached %d", f.Log.End, f.Commit.Offset)
	case f.Log.Overwritten:
		return fmt.Sprintf("has lost committed records: it was truncated, and has other records up to offset %d", f.Commit.Offset)
	case f.complete() && f.Copy.Shared < f.Commit.Offset:
		return fmt.Sprintf("has lost committed records: it was truncated to offset %d, and had reached %d", f.Copy.Shared, f.Commit.Offset)
	}
	return ""
}

// lostStart says what a replay from the log's start would lack.
func (f Facts) lostStart() string {
	if !f.marked() || f.Log.StartMayMove || min(f.Log.Start, f.Commit.Offset) <= f.Commit.Floor {
		return ""
	}
	return fmt.Sprintf("has lost committed records: it starts at offset %d, and those from %d on are still needed", f.Log.Start, f.Commit.Floor)
}

// unfit says why a replay cannot go on from the copy's offset.
func (f Facts) unfit() string {
	switch c := f.Copy; {
	case c == nil:
		return ""
	case c.TopicID != f.Log.TopicID:
		return "the topic was deleted and created again, or is another cluster's"
	case c.Ahead:
		return "the input's offsets were reset"
	case f.Log.Overwritten:
		return "the log was truncated, and has been written again"
	case c.Shared < c.Offset:
		return fmt.Sprintf("the log was truncated to offset %d, before its checkpoint at %d", c.Shared, c.Offset)
	case c.Offset < f.Log.Start || c.Offset > f.Log.End:
		return fmt.Sprintf("its checkpoint, offset %d, is outside the topic's range of %d to %d", c.Offset, f.Log.Start, f.Log.End)
	case c.MayMissDeletes:
		return "it has been behind for longer than delete.retention.ms, and compaction may have dropped deletes that it has not seen"
	}
	return ""
}
