package task

// Wiring is how records, and so event time, flow through a task.
type Wiring struct {
	// Nodes are upstream first.
	Nodes []Node
	// Stores has, for each store that expires by event time, the nodes that must not find it expired.
	Stores map[string][]int
	// IdleTimeout, if positive, is the milliseconds without input after which event time moves on.
	IdleTimeout int64
	// NoWatermarks lets every clock follow its own records, for a check that must then fail.
	NoWatermarks bool
}

// Node is one operator's place in a task.
type Node struct {
	ID      int
	Parents []int
	// Holds is set if it keeps results until event time has passed. Grace is the disorder that it
	// takes, by which its output trails its watermark.
	Holds bool
	Grace int64
	// Delay is the most event time for which all the nodes before it, in any task, hold a record.
	Delay int64
	// Hops is the most of the app's own topics that a record crosses to reach it.
	Hops int
	// Timed is set if it or anything downstream, in any task, depends on event time, and Awaited if
	// something downstream does or may.
	Timed, Awaited bool
	// Writes, for a sink, is its topic if that topic's readers go by this task's progress. If the
	// topic Loops back to it, they cannot wait for results that are held on the way.
	Writes string
	Loops  bool
	// Table, for a lookup, has the nodes of the stores that it reads.
	Table []int
}

// Role is one input's place in a task.
type Role struct {
	// Node is the source that reads it.
	Node int
	// From, if set, is the outside topic whose records routers copy into it.
	From string
	// Marked is set if tasks of the app write it, so that only marks tell how far it has come.
	Marked bool
	// InOrder is set if one task writes it, in the order of its own input.
	InOrder bool
	// Tables are the task's other inputs that must reach a record's time before it is looked up.
	Tables []string
	// Peers are the unmarked inputs whose earlier records it must not overtake just because they are slow to fetch.
	Peers []string
	// Rank orders heads with equal times: a table's is lower than that of a stream that looks it up.
	Rank int
	// Yields are the streams whose records it must never pass.
	Yields []string
	// ByWriteOrder is set for a table whose Kafka timestamps say nothing of the event time of a stream that
	// looks it up. Restamped is set if the app has put such times in place of this input's Kafka timestamps.
	ByWriteOrder, Restamped bool
	// HeldTable is set if results that an operator held back go into one of those tables, or into
	// another that it looks up.
	HeldTable bool
	// FeedsLookup is set if some lookup waits for it, so that it must not wait for one in turn.
	FeedsLookup bool
	// Aligned is set if alignment may hold it back.
	Aligned bool
	// Restores is set if a store is restored from it.
	Restores bool
}

// raced reports whether only marks tell that the input has nothing earlier than its head.
func (r *Role) raced() bool { return r.Marked && (r.From == "" || !r.InOrder) }
