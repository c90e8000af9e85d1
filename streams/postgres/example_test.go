package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/postgres"
	"github.com/freshet-go/freshet/testutil"
)

type visit struct {
	Page    string `json:"page"`
	Seconds int    `json:"seconds"`
}

var visits = serde.NewTopic("visits", serde.String(), serde.JSON[visit]())

// This needs the tables visit_log(visitor, page, seconds) and visit_counts(visitor, visits).
func Example() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	b := streams.NewBuilder()
	all := streams.From(b, visits)
	streams.ToSink(all, "log", postgres.Append[string, visit](pool, "visit_log", postgres.Key("visitor")))
	streams.ToSink(all.GroupByKey().Count("counts").ToStream(), "totals",
		postgres.Upsert[string, int64](pool, "visit_counts", postgres.Key("visitor"), postgres.Value("visits")))

	_, err = b.Build() // The pool connects only once the app runs.
	fmt.Println(err)
	// Output: <nil>
}

// A test hands the topology a sink in memory instead.
func Example_test() {
	var counts testutil.Sink[string, int64]
	b := streams.NewBuilder()
	streams.ToSink(streams.From(b, visits).GroupByKey().Count("counts").ToStream(), "totals", &counts)
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	d, err := testutil.NewDriver(topology)
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	for _, visitor := range []string{"ann", "bob", "ann"} {
		if err := testutil.Input(d, visits).Send(visitor, visit{Page: "/"}); err != nil {
			log.Fatal(err)
		}
	}
	for _, r := range counts.Records() {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// ann 1
	// bob 1
	// ann 2
}
