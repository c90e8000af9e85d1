package task

// Async is an operator whose work goes on outside the task. Its Flush waits for all of that work,
// so that no commit passes a record that is unfinished. It calls Env.Wake as work finishes.
type Async interface {
	// Collect forwards what has finished, without waiting.
	Collect()
	// Flush waits for all the work and forwards it, and reports whether there was any.
	Flush() bool
	// Full reports whether the task should take no more input for now.
	Full() bool
	// Busy reports whether anything is still to be forwarded.
	Busy() bool
	// Feeds reports whether a node is downstream.
	Feeds(node int) bool
	// Reached is the stream time that its output has come to, or math.MaxInt64 if it holds nothing back.
	Reached() int64
}

// StreamTimeAt is stream time without the records that have yet to reach a node from an Async.
func (t *Task) StreamTimeAt(node int) int64 { return t.timeAt(node, t.streamTime) }

func (t *Task) timeAt(node int, eventTime int64) int64 {
	for _, a := range t.async {
		if a.Feeds(node) {
			eventTime = min(eventTime, a.Reached())
		}
	}
	return eventTime
}

// AddAsync registers a, which is flushed among the caches in the order of its node.
func (op *Op) AddAsync(node int, a Async) {
	t := op.Task
	t.async, t.asyncOps = append(t.async, a), append(t.asyncOps, op)
	t.AddCache(node, asyncCache{a, t})
	t.Buffers(node)
	t.flow.node(node).inOrder = true
}

type asyncCache struct {
	Async
	t *Task
}

// Flush does not wait merely to make room in the caches, where the operator holds nothing.
func (c asyncCache) Flush() bool { return !c.t.caches.shrinking && c.Async.Flush() }
func (asyncCache) Shrink()       {}

// Collect forwards the asynchronous work that has finished, takes no input, and sends the output.
// Once the task is no longer Busy, a Flush waits only for calls that it starts itself.
func (t *Task) Collect() error {
	t.collect()
	return t.settle()
}

// collect goes downstream first, as operators are made in that order, so there is room for what follows.
func (t *Task) collect() {
	t.allow(t.releases.batch, false)
	for _, a := range t.async {
		t.flow.unflushed = t.flow.unflushed || a.Busy()
		a.Collect()
	}
}

func (t *Task) asyncFull() bool {
	for i, a := range t.async {
		if a.Full() {
			t.blockedBy = t.asyncOps[i]
			return true
		}
		t.blockedBy = nil
	}
	return false
}

// Busy reports whether records that were taken from the inputs are still being worked on.
func (t *Task) Busy() bool {
	for _, a := range t.async {
		if a.Busy() {
			return true
		}
	}
	return false
}
