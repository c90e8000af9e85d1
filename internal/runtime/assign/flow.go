package assign

import "container/heap"

// sink is the node where all flow ends.
const sink = 0

// network solves minimum-cost flow by successive shortest paths. Potentials keep the reduced costs
// from being negative, so Dijkstra's search applies and can stop at the sink.
type network struct {
	nodes  []node
	edges  []edge // edge i^1 is the reverse of edge i
	search int    // counts calls of push
}

type node struct {
	out       []int
	potential int64

	search   int // the search that the fields below belong to
	distance int64
	via      int
}

type edge struct {
	to, room int
	cost     int64
}

func newNetwork() *network { return &network{nodes: make([]node, sink+1)} }

// add makes count nodes and returns the first.
func (n *network) add(count int) int {
	n.nodes = append(n.nodes, make([]node, count)...)
	return len(n.nodes) - count
}

// connect returns a new edge. Its cost must not be negative.
func (n *network) connect(from, to, room int, cost int64) int {
	e := len(n.edges)
	n.edges = append(n.edges, edge{to, room, cost}, edge{from, 0, -cost})
	n.nodes[from].out = append(n.nodes[from].out, e)
	n.nodes[to].out = append(n.nodes[to].out, e+1)
	return e
}

// push sends one unit from source to the sink by the cheapest path, which must exist.
func (n *network) push(source int) {
	n.search++
	n.nodes[source].search, n.nodes[source].distance = n.search, 0
	queue := &frontier{{node: source}}
	var settled []int
	for {
		at := (*queue)[0]
		heap.Pop(queue)
		if at.node == sink {
			break
		}
		from := &n.nodes[at.node]
		if at.distance > from.distance {
			continue
		}
		settled = append(settled, at.node)
		for _, i := range from.out {
			e := n.edges[i]
			to := &n.nodes[e.to]
			distance := at.distance + e.cost + from.potential - to.potential
			if e.room > 0 && (to.search != n.search || distance < to.distance) {
				to.search, to.distance, to.via = n.search, distance, i
				heap.Push(queue, visit{e.to, distance})
			}
		}
	}
	for _, v := range settled {
		n.nodes[v].potential += n.nodes[v].distance - n.nodes[sink].distance
	}
	for v := sink; v != source; v = n.edges[n.nodes[v].via^1].to {
		n.edges[n.nodes[v].via].room--
		n.edges[n.nodes[v].via^1].room++
	}
}

// take removes one unit of an edge's flow, to read the solution, and reports whether there was one.
func (n *network) take(e int) bool {
	if n.edges[e^1].room == 0 {
		return false
	}
	n.edges[e^1].room--
	return true
}

type visit struct {
	node     int
	distance int64
}

// frontier is a heap of visits. Ties go to the lower node, which lies nearer the sink.
type frontier []visit

func (f *frontier) Len() int      { return len(*f) }
func (f *frontier) Swap(i, j int) { (*f)[i], (*f)[j] = (*f)[j], (*f)[i] }
func (f *frontier) Less(i, j int) bool {
	a, b := (*f)[i], (*f)[j]
	return a.distance < b.distance || a.distance == b.distance && a.node < b.node
}

func (f *frontier) Push(v any) {
	if v, ok := v.(visit); ok {
		*f = append(*f, v)
	}
}

func (f *frontier) Pop() any {
	*f = (*f)[:len(*f)-1]
	return nil
}
