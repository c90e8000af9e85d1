package assign

// sink is the node where all flow ends.
const sink = 0

// network solves minimum-cost flow by successive shortest paths. Potentials keep the reduced costs
// from being negative, so Dijkstra's search applies and can stop at the sink.
type network struct {
	nodes  []node
	edges  []edge // edge i^1 is the reverse of edge i
	search int    // counts calls of push
	queue  frontier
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
	n.queue = append(n.queue[:0], visit{node: source})
	var settled []int
	for {
		at := n.queue.pop()
		if at.node == sink {
			break
		}
		from := &n.nodes[at.node]
		if at.distance > from.distance {
			continue
		}
		settled = append(settled, at.node)
		for _, i := range from.out {
			e := &n.edges[i]
			if e.room == 0 {
				continue
			}
			to := &n.nodes[e.to]
			if distance := at.distance + e.cost + from.potential - to.potential; to.search != n.search || distance < to.distance {
				to.search, to.distance, to.via = n.search, distance, i
				n.queue.push(visit{e.to, distance})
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

// before gives a tie to the lower node, which lies nearer the sink.
func (v visit) before(other visit) bool {
	return v.distance < other.distance || v.distance == other.distance && v.node < other.node
}

// frontier is a heap of visits. Package heap would allocate for each, and a large group makes millions.
type frontier []visit

func (f *frontier) push(v visit) {
	h := append(*f, v)
	i := len(h) - 1
	for ; i > 0 && v.before(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i], *f = v, h
}

func (f *frontier) pop() visit {
	h := *f
	first, last, i := h[0], h[len(h)-1], 0
	for child := 1; child < len(h)-1; child = 2*i + 1 {
		if child+1 < len(h)-1 && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(last) {
			break
		}
		h[i], i = h[child], child
	}
	h[i], *f = last, h[:len(h)-1]
	return first
}
