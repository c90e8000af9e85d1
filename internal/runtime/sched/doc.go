// Package sched runs tasks on a pool of workers, and collects their batches for a commit.
//
// There is no barrier. Each task stops only for its own seal, and one that is slow to stop sits the
// commit out. The pool knows nothing of what a task does, or of what a batch is.
//
// # Slow tasks
//
// A step that takes over 100 ms ends after the record in hand. Unless num.stream.threads is set, a spare
// worker stands in for the one that it holds, up to 64 of them. A task with asynchronous calls holds no worker
// while its seal waits for them. It starts no call meanwhile, so afterwards it may skip commits for four times
// as long as it waited, and 5 seconds at most.
//
// Commits keep the tasks' buffers within their share of memory. What a single record sends beyond that waits
// in a temporary file. If a large commit outlives its transaction and transaction.timeout.ms is not set, the
// next session asks for four times as long, up to 10 minutes.
package sched
