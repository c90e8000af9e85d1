package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Members compare these lines as text, so a release that rewords one cannot join an earlier one.
func TestTheShapesWordingIsFrozen(t *testing.T) {
	topic := func(name string) serde.Topic[string, string] {
		return serde.NewTopic(name, serde.String(), serde.String())
	}
	left := func(_, l string, _ serde.Optional[string]) (string, error) { return l, nil }
	b := streams.NewBuilder()
	in := streams.From(b, topic("in"))
	streams.GroupBy(in, func(_, v string) string { return v }).Count("n").Suppress("held", time.Second)
	streams.WindowBy(in.GroupByKey(), streams.Hopping(time.Minute, time.Second, time.Second)).Count("hops")
	streams.WindowBy(in.GroupByKey(), streams.Sliding(time.Minute, time.Second)).Count("slides")
	streams.WindowBy(in.GroupByKey(), streams.Sessions(time.Minute, time.Second)).Count("sessions")
	streams.LeftJoinStreams(in, streams.From(b, topic("r.*"), streams.MatchTopics()), "pair", streams.JoinWindow{After: time.Second}, left)
	rates := streams.FromTable(b, topic("rates"), streams.Versioned(time.Hour))
	streams.LeftJoin(in, rates, "rate", left, streams.JoinGrace(time.Second))
	streams.LeftJoinForeignKey(streams.FromTable(b, topic("a")), streams.FromTable(b, topic("b")), "fk", func(_, v string) (string, bool) { return v, true }, left)
	topology, err := b.Build()
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{
		"sub-topology 0 reads in",
		"sub-topology 0 reads /^(?:r.*)$/",
		"sub-topology 0 reads rates",
		"sub-topology 0 writes <app>-n-repartition",
		"sub-topology 0 has store hops: window(size=1m0s)",
		"sub-topology 0 has store slides: window(size=1m0s)",
		"sub-topology 0 has store sessions: session",
		"sub-topology 0 has store pair-this-join-store: join-window",
		"sub-topology 0 has store pair-outer-other-join-store: join-window",
		"sub-topology 0 has store pair-left-shared-join-store: join-unmatched",
		"sub-topology 0 has store rates: versioned",
		"sub-topology 0 has store rate-Buffer: join-buffer",
		"sub-topology 1 reads <app>-n-repartition",
		"sub-topology 1 has store n: key-value",
		"sub-topology 1 has store held: suppress",
		"sub-topology 2 reads a",
		"sub-topology 2 reads <app>-fk-subscription-response-topic",
		"sub-topology 2 writes <app>-fk-subscription-registration-topic",
		"sub-topology 2 has store a: key-value",
		"sub-topology 2 has store fk: key-value",
		"sub-topology 3 reads b",
		"sub-topology 3 reads <app>-fk-subscription-registration-topic",
		"sub-topology 3 writes <app>-fk-subscription-response-topic",
		"sub-topology 3 writes <app>-fk-subscription-response-topic",
		"sub-topology 3 has store b: key-value",
		"sub-topology 3 has store fk-subscription-store: subscriptions",
	}, bridge.Graph(topology).Shape())
}
