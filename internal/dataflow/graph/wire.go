package graph

import (
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Outputs is a node's children, already made for a task.
type Outputs struct {
	// Node is the node being made.
	Node *Node
	op   *task.Op
	made map[*Node]any
}

// Sinks returns the inputs of the nodes behind one of the node's outputs, in the order added.
func (out Outputs) Sinks(port int) (sinks []any) {
	for _, e := range out.Node.Children {
		if e.Port == port {
			sinks = append(sinks, out.made[e.To])
		}
	}
	return sinks
}

// Forwarded returns the node's count of the records that it has passed on.
func (out Outputs) Forwarded() *int64 { return &out.op.Forwarded }

// Next returns the sink behind a node's main output.
func Next[K, V any](out Outputs) task.Sink[K, V] { return Port[K, V](out, 0) }

// Port returns the sink behind one of a node's outputs.
//
//go:noinline
func Port[K, V any](out Outputs, port int) task.Sink[K, V] {
	next, forwarded := Fan[K, V](out.Sinks(port)), out.Forwarded()
	return func(k K, v V, m task.Meta) {
		*forwarded++
		next(k, v, m)
	}
}

// Fan returns a sink that calls each of those given, which must be of its type.
//
//go:noinline
func Fan[K, V any](sinks []any) task.Sink[K, V] {
	if len(sinks) == 1 {
		return sinks[0].(task.Sink[K, V])
	}
	return func(k K, v V, m task.Meta) {
		for _, sink := range sinks {
			sink.(task.Sink[K, V])(k, v, m)
		}
	}
}

// Report reads how far a task had come from the group's commits.
func (p *Plan) Report(sub int, partition int32, commits map[record.TopicPartition]record.Commit) task.Report {
	var own []record.Commit
	for _, tp := range p.TaskPartitions(sub, partition) {
		own = append(own, commits[tp])
	}
	return task.ReadReport(own...)
}

// NewTask makes the sub-topology's task for env.Partition, resuming at the given commits. An
// error comes from a user's processor that failed to start.
func (p *Plan) NewTask(sub *Sub, env task.Env, from map[record.TopicPartition]record.Commit, now int64) (*task.Task, error) {
	env.Decide = p.Flow.graph.Decide
	t := task.New(env, now)
	p.showTo(t)
	// Inputs come first, so that operators start with the committed clocks.
	inputs := p.TaskInputs(sub.ID, env.Partition)
	queues := make([]*task.Input, len(inputs))
	for i, in := range inputs {
		tp := record.TopicPartition{Topic: in.Topic, Partition: env.Partition}
		queues[i] = t.AddInput(tp, from[tp], p.Flow.role(in.Topic, env.AlignAll))
	}
	made := map[*Node]any{}
	for _, n := range slices.Backward(sub.Nodes) {
		op := t.NewOp(n.ID, n.Label())
		made[n] = n.Make(op, Outputs{n, op, made})
	}
	for i, in := range inputs {
		queues[i].Source = made[in.Node].(NewSource)(in.Topic)
	}
	t.Wire(p.Flow.wiring(sub))
	if err := t.Err(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}
