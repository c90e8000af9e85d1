package state

// growthStep is how far open writes grow between two reports.
const growthStep = 16 << 10

// growthWatch reports the growth of a partition's open writes, at the cost of one comparison a write.
type growthWatch struct {
	report   func(bytes int64)
	reported int64
	// The sizes of the first layer's arena and of the log's at which to look again.
	layerAt, logAt int64
}

// OnGrowth has a write call f whenever PendingBytes has grown by some kilobytes. That lasts until
// a Rollback. f must not write.
func (p *Partition) OnGrowth(f func(bytes int64)) { p.growth.report = f }

func (p *Partition) noteGrowth() {
	g := &p.growth
	g.layerAt, g.logAt = min(p.layers[0].arena.size+growthStep, maxPendingBytes), min(p.open.log.arena.size+growthStep, maxPendingBytes)
	if grown := p.PendingBytes() - g.reported; grown >= growthStep && g.report != nil {
		g.reported += grown
		g.report(grown)
	}
}
