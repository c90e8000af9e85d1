package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/failure"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Preflight makes the checks of a run's start. The sample of the inputs takes at most sampleBytes.
func (c *Cluster) Preflight(ctx context.Context, producer *produce.Producer, sampleClientID string, sampleBytes int64) error {
	c.warnOfUnusedTopics(ctx)
	return errors.Join(c.checkOutputs(ctx, producer), c.probePlacement(ctx, sampleClientID, sampleBytes))
}

// OutputTopics lists the topics that the app writes but does not create.
func (c *Cluster) OutputTopics() []string {
	names := []string{c.DeadLetterTopic}
	for _, n := range c.Graph.Nodes {
		if n.Sink != nil {
			names = append(names, n.Sink.Topic)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// checkOutputs fails for a missing output topic at the start, rather than at its first record.
func (c *Cluster) checkOutputs(ctx context.Context, producer *produce.Producer) error {
	names := c.OutputTopics()
	if len(names) == 0 {
		return nil
	}
	found, err := c.Admin.Topics(ctx, names...)
	if err != nil {
		return failure.IfRetriable(err)
	}
	// A producer's question makes a broker create the topic, if it is set to.
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	names = slices.DeleteFunc(names, func(name string) bool {
		if _, ok := found[name]; ok {
			return true
		}
		_, err := producer.Partitions(brief, name)
		return err == nil
	})
	if len(names) == 0 {
		return nil
	}
	if found, err = c.Admin.Topics(ctx, names...); err != nil {
		return failure.IfRetriable(err)
	}
	var errs []error
	for _, name := range names {
		if _, ok := found[name]; !ok {
			errs = append(errs, fmt.Errorf("output topic %s does not exist: create it, or correct its name", name))
		}
	}
	return errors.Join(errs...)
}

// warnOfUnusedTopics names the topics that look like this app's but are not the topology's. After
// a rename, or a takeover with a wrong name, they hold state that is being left behind.
func (c *Cluster) warnOfUnusedTopics(ctx context.Context) {
	topics, err := c.Admin.AllTopics(ctx)
	if err != nil {
		return // Whatever is wrong will be met again by a call that matters.
	}
	for _, name := range InternalTopics(c.Graph, c.ApplicationID) {
		delete(topics, name)
	}
	var unused []string
	for name := range topics {
		internal := slices.ContainsFunc([]string{"-changelog", "-repartition", "-topic"}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
		if internal && strings.HasPrefix(name, c.ApplicationID+"-") && !manifest.IsTopic(name) && !graph.IsRouted(name) {
			unused = append(unused, name)
		}
	}
	if slices.Sort(unused); len(unused) > 0 {
		c.Env.Logger.Warn("the topology does not use these internal topics; unless they are another app's, a store or repartition has changed its name",
			"topics", strings.Join(unused, ", "))
	}
}
