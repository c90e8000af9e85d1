package task

// An operator that is its input's only reader may keep records past a commit, as one that writes to
// a database does. The commit then stops short of them, and so waits for nothing.

// LeaveUnfinished has commits stop at the offset that first returns, if it returns one.
func (in *Input) LeaveUnfinished(first func() (offset int64, found bool)) {
	in.unfinished, in.sealed, in.durable = first, in.next, in.next
}

// finished is the offset to commit.
func (in *Input) finished() int64 {
	if in.unfinished != nil {
		if offset, found := in.unfinished(); found {
			return offset
		}
	}
	return in.next
}

// Durable is an offset that a commit is known to have reached. It follows LeaveUnfinished.
func (in *Input) Durable() int64 { return in.durable }

// noteSeal relies on this: a task is sealed only once its last batch is committed.
func (in *Input) noteSeal() { in.durable, in.sealed = in.sealed, in.finished() }
