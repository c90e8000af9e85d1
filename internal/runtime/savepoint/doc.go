// Package savepoint saves an app as of one consistent cut, and makes an app from what was saved.
//
// A savepoint is the records of the app's changelogs, those that wait in its repartition topics, its
// commits and its manifest. The records lie in files of bounded size. The index names each with its
// checksum, and is written last, so a savepoint that was cut short has none. docs/formats.md has the bytes.
//
// Compaction and purging leave a log whole only as of its end, so a save copies the changelogs first, and
// chooses its cut last. A cut is a moment at which the changelogs and the copy of the commits stand still,
// with no transaction open. The tool proves that from their offsets, before and after it reads the group's. If
// a busy app leaves no such moment, the tool asks it through its record to hold its commits.
//
// A restore makes every internal topic anew, so each disk sees that its copy is of another history. To change
// the task count, it first finds a partitioner that puts every row where it was. The new tasks start from the
// slowest task's clocks, and windows whose final result is out are marked.
package savepoint
