// Package lineage decides whether a store's local copy, its changelog and its task's last commit
// belong to one history, and what to do if they do not. It has no clock, network or disk.
//
// # One history
//
// A task runs only once its disk, changelogs, commit and inputs have proved to belong together. The committer
// stamps each commit with the cluster's ID, the input's topic ID and leader epoch, and for each changelog its
// topic ID, the offset that the commit reached, a digest of the record there, and a floor below which nothing
// is needed. Commits by Java, release 6c079aa and tools have no stamp, and one from another cluster proves
// nothing. The task then takes the logs as they are, and stamps a commit at once.
//
// [Judge] decides for each store, when its replay starts, when its task is to run, and whenever a fetch is
// refused:
//
//   - The changelog is another topic, ends before the commit's offset, or has another record there: stop, and
//     keep the disk.
//   - The disk has all that the commit names: go on, whatever the log's start.
//   - The disk is behind, and the log goes on from it: go on.
//   - The disk is of another topic, has diverged, or is behind the log's start: rebuild.
//   - The replay meets offsets that compaction has removed, and the disk was last current longer ago than
//     delete.retention.ms: rebuild, since a tombstone may be gone.
//   - It would rebuild, but the log starts above the floor: stop, unless the topic is only compacted, or the
//     user has chosen its retention.
//
// A standby that would stop waits instead, since its task's owner may be well. A global store has no commit,
// so it is reloaded wherever it does not fit its topic.
//
// An input that was made again is read from its start, and one that has diverged from the point that the
// broker names. If compaction has passed a table's commit, and its last record is older than
// delete.retention.ms, the task reads all of the input's keys and deletes the rows that have none there. That
// is left out where it proves nothing: once retention has moved the input's start, or if a processor can write
// the store. On a mirrored cluster every store is rebuilt, since a disk's offsets mean nothing there and the
// mirror may be behind it.
//
// Listed offsets, empty answers, and all that a follower says besides its records are only hints. Nothing is
// wiped, skipped or stopped, no watermark moves and no bounded run ends until a fetch agrees. A restore runs
// to the furthest of the listed end, its first fetch's end and the commit's offset. A gap at a log's end
// counts only once the broker has served the batch before it with nothing after.
package lineage
