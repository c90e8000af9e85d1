package nexmark

import (
	"fmt"
	"slices"
	"time"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Query is one of the benchmark's.
type Query struct {
	Name, Work string
	// Sellers says that its inputs are the people and then the auctions, rather than the bids.
	Sellers bool
	// Table says that a result may replace an earlier one with the same key.
	Table  bool
	define func(topics)
}

// Queries are those that both engines run.
var Queries = []Query{
	{Name: "q1", Work: "Convert each bid's price", define: q1},
	{Name: "q3", Work: "Join auctions with their sellers", define: q3, Sellers: true, Table: true},
	{Name: "q5", Work: "The hottest auction of a hopping window", define: q5, Table: true},
	{Name: "q7", Work: "The highest bid of each 10 s", define: q7, Table: true},
	{Name: "q8", Work: "New people who sell in the same window", define: q8, Sellers: true},
	{Name: "q11", Work: "Bids for each session of a bidder", define: q11},
	{Name: "q19", Work: "Each auction's ten highest bids", define: q19, Table: true},
}

// Run carries out a job whose topology is a query's name.
func Run(job app.Job) error {
	return app.RunOwn(job, func(begin func()) (*streams.Topology, error) { return Build(job, begin) }, streams.CloseWindowsAtEnd())
}

// Build returns a job's topology, which calls begin at each record.
func Build(job app.Job, begin func()) (*streams.Topology, error) {
	i := slices.IndexFunc(Queries, func(q Query) bool { return q.Name == job.Topology })
	if i < 0 {
		return nil, fmt.Errorf("no query %q", job.Topology)
	}
	b := streams.NewBuilder(streams.DefaultJSON())
	Queries[i].define(topics{job, b, begin})
	return b.Build()
}

// topics gives a query its inputs and output. Each event's key is its id, and a bid's is its auction.
type topics struct {
	app.Job
	builder *streams.Builder
	begin   func()
}

func (t topics) people() streams.Stream[int64, Person] {
	return events(t, t.Inputs[0], func(p Person) int64 { return p.DateTime })
}

func (t topics) auctions() streams.Stream[int64, Auction] {
	return events(t, t.Inputs[1], func(a Auction) int64 { return a.DateTime })
}

func (t topics) bids() streams.Stream[int64, Bid] {
	return events(t, t.Inputs[0], func(b Bid) int64 { return b.DateTime })
}

func events[V any](t topics, name string, millis func(V) int64) streams.Stream[int64, V] {
	return streams.From(t.builder, serde.NewTopic(name, serde.Int64(), serde.JSON[V]()), streams.EventTime(func(_ int64, v V) (time.Time, error) {
		t.begin()
		return time.UnixMilli(millis(v)), nil
	}))
}

func results[V any](t topics) serde.Topic[int64, V] {
	return serde.NewTopic(t.Output, serde.Int64(), serde.JSON[V]())
}
