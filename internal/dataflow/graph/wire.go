package graph

import (
	"cmp"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Outputs is a node's children, already made for a task.
type Outputs struct {
	// Node is the node being made.
	Node *Node
	op   *task.Op
	made map[*Node]Inlet
}

// Inlet is an operator with its input, which is a task.Sink.
type Inlet struct {
	Op   *task.Op
	Sink any
}

// Within returns the arguments for a Feed that stays within one operator, and so counts nothing.
func Within(sink any) (to []Inlet, from *task.Op) {
	op := task.Unprofiled()
	return []Inlet{{op, sink}}, op
}

// Sinks returns the inputs of the nodes behind one of the node's outputs, in the order added.
func (out Outputs) Sinks(port int) (sinks []Inlet) {
	out.op.Delegates = false
	for _, e := range out.Node.Children {
		if e.Port == port {
			sinks = append(sinks, out.made[e.To])
		}
	}
	return sinks
}

// Forwarded returns the operator that counts the records which the node passes on.
func (out Outputs) Forwarded() *task.Op { return out.op }

// Next returns the sink behind a node's main output.
func Next[K, V any](out Outputs) task.Sink[K, V] { return Port[K, V](out, 0) }

// Port returns the sink behind one of a node's outputs.
//
//go:noinline
func Port[K, V any](out Outputs, port int) task.Sink[K, V] {
	from := out.op
	next, to := Fan[K, V](out.Sinks(port))
	return func(k K, v V, m task.Meta) {
		from.Pass(to)
		next(k, v, m)
		to.Tick()
	}
}

// Fan returns a sink that calls each of those given, which must be of its type. The caller passes each
// record to the operator returned, and ticks that afterwards.
//
//go:noinline
func Fan[K, V any](sinks []Inlet) (task.Sink[K, V], *task.Op) {
	if len(sinks) == 1 {
		return sinks[0].Sink.(task.Sink[K, V]), sinks[0].Op
	}
	return func(k K, v V, m task.Meta) {
		for _, in := range sinks {
			in.Op.Taken++
			in.Sink.(task.Sink[K, V])(k, v, m)
			in.Op.Tick()
		}
	}, task.Unprofiled()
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
	for i, tp := range p.TaskPartitions(sub.ID, env.Partition) {
		queues[i] = t.AddInput(tp, from[tp], p.Flow.role(tp.Topic, env.AlignAll))
	}
	made := map[*Node]Inlet{}
	for _, n := range slices.Backward(sub.Nodes) {
		op := t.NewOp(n.opID(), n.Label())
		op.Delegates = len(n.Children) > 0 && n.Source == nil // unless it asks for its outputs
		made[n] = Inlet{op, n.Make(op, Outputs{n, op, made})}
	}
	for i, in := range inputs {
		queues[i].Source = made[in.Node].Sink.(NewSource)(cmp.Or(in.From, in.Topic))
	}
	t.Wire(p.Flow.wiring(sub))
	if err := t.Err(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}
