package rescale

import (
	"fmt"
	"slices"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
)

// The new tasks take some topics to be in order, and go by no watermark there. The checks in this file
// keep records that tasks wrote in a race from waiting in such a topic.

// checkOrder fails if the sub-topology cannot have that many tasks yet.
func (s *sub) checkOrder(tasks int32) error {
	for _, in := range s.Inputs {
		if err := s.checkRouters(in, tasks); err != nil {
			return err
		}
	}
	// With one input partition and one task, a repartition topic that this task writes counts as in order.
	own := func(topic string) bool {
		return slices.ContainsFunc(s.Inputs, func(in graph.InputOutline) bool { return in.Topic == topic })
	}
	all := s.repartitions()
	if tasks > 1 || !slices.ContainsFunc(all, own) || len(slices.DeleteFunc(slices.Clone(all), own)) == 0 || len(s.singleInputs()) == 0 {
		return nil
	}
	return s.requireDrained(func(topic string) error {
		return fixedError(fmt.Sprintf("records from several tasks wait in %s: choose more than one task, or save the app when it has caught up", topic))
	})
}

// checkRouters fails if a new task would get a routed input out of order: first what waits from one
// router, and then the older records that another has yet to copy.
func (s *sub) checkRouters(in graph.InputOutline, tasks int32) error {
	routers := s.cut.Routings[in.Topic].Routers
	if routers == 0 || tasks%routers == 0 {
		return nil
	}
	reached := slices.Repeat([]int64{-1}, int(routers))
	for p := range s.cut.Partitions[in.Topic] {
		reached[p%routers] = max(reached[p%routers], readProgress(s.cut.Commits[at(in.Topic, p)]).time)
	}
	routed, slowest := s.read(in), slices.Min(reached)
	for p := range s.cut.Partitions[routed] {
		err := s.cut.Read(at(routed, p), func(r *record.Record) error {
			if eventTime(r) <= slowest {
				return nil
			}
			return fixedError(fmt.Sprintf("records from %d routers wait in %s: choose a multiple of %[1]d tasks, or save the app when it has caught up", routers, routed))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkRemade fails if an input now has one partition, while records wait that came from several.
func (p *Plan) checkRemade() error {
	for _, input := range p.singleInputs() {
		if before := p.cut.Partitions[input]; before > 1 {
			return p.requireDrained(func(topic string) error {
				return fmt.Errorf("the input %s was made again with one partition, while records from its %d wait in %s: "+
					"give it more partitions, or save the app when it has caught up", input, before, topic)
			})
		}
	}
	return nil
}

// requireDrained fails with the error for a repartition topic in which records wait, if there is one.
func (p *Plan) requireDrained(waiting func(topic string) error) error {
	for _, topic := range p.repartitions() {
		for partition := range p.cut.Partitions[topic] {
			if err := p.cut.Read(at(topic, partition), func(*record.Record) error { return waiting(topic) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) repartitions() []string {
	return p.inputs(func(in graph.InputOutline) bool { return in.Internal() && in.Role != graph.SinkLog })
}

// singleInputs lists the outside topics that have one partition now.
func (p *Plan) singleInputs() []string {
	return p.inputs(func(in graph.InputOutline) bool { return !in.Internal() && p.target.Inputs[in.Topic].Partitions == 1 })
}

// inputs lists the topics that match, of those that the cut's sub-topologies read.
func (p *Plan) inputs(match func(graph.InputOutline) bool) (topics []string) {
	for _, s := range p.cut.Outline.Subs {
		for _, in := range s.Inputs {
			if match(in) {
				topics = append(topics, in.Topic)
			}
		}
	}
	return topics
}
