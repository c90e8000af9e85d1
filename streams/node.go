package streams

import (
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// port is one output of a node.
type port struct {
	b     *Builder
	node  *graph.Node
	index int
}

// ref points at a key or value of a user's type. The DSL's generic functions only hide their types,
// and leave the work to code that deals in refs, which is compiled once for all programs.
type ref = task.Ref

// of makes a generic struct's type parameters part of its underlying type, so that no conversion
// can change them.
type of[K, V any] [0]*func(K, V)

// maker makes a node's operator for a task, and returns its typed task.Sink.
type maker = func(*task.Op, graph.Outputs) any

// add makes a node whose operator deals in refs, and returns its main output. in is the link for
// what its parents give it.
func add[V any](c *call, name string, in *operator.Link[V], create func(*task.Op, graph.Outputs) task.Sink[ref, V], parents ...port) port {
	return c.node(name, func(op *task.Op, out graph.Outputs) any {
		sink := create(op, out)
		if meets := c.b.placement.guard(op, out.Node, in.Key); meets != nil {
			sink = guarded(meets, sink)
		}
		return in.Accept(sink)
	}, parents...)
}

// addTyped is add for a typed operator.
func addTyped[V any](c *call, name string, in *operator.Link[V], create maker, parents ...port) port {
	return c.node(name, func(op *task.Op, out graph.Outputs) any {
		sink := create(op, out)
		if meets := c.b.placement.guard(op, out.Node, in.Key); meets != nil {
			return in.Accept(guarded(meets, in.Feed(graph.Within(sink))))
		}
		return sink
	}, parents...)
}

func guarded[V any](meets func(ref) bool, next task.Sink[ref, V]) task.Sink[ref, V] {
	return func(k ref, v V, m task.Meta) {
		if m.NullKey || meets(k) {
			next(k, v, m)
		}
	}
}

// relay adds a node that passes on what its parents give it.
func relay[V any](c *call, link *operator.Link[V], parents ...port) port {
	return add(c, "", link, func(_ *task.Op, out graph.Outputs) task.Sink[ref, V] { return link.Next(out) }, parents...)
}

func (c *call) node(name string, create maker, parents ...port) port {
	if label, ok := option[string](c, "Named"); ok && name == "" {
		name = label
	}
	p := port{b: c.b, node: c.b.graph.Add(&graph.Node{Kind: c.kind, Name: name, Site: c.site, Make: create})}
	for _, parent := range parents {
		if c.owns(parent) {
			graph.Connect(parent.node, parent.index, p.node)
		}
	}
	return p
}

// owns checks that a stream or table belongs to this call's builder.
func (c *call) owns(p port) bool {
	if p.b != c.b {
		c.fail("its streams and tables must all come from one Builder")
	}
	return p.b == c.b
}
