package streams_test

import (
	"context"
	"fmt"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil/broker"
)

func seed(ctx context.Context, app *streams.App, counts streams.Store[string, int64], old map[string]int64) error {
	rows, err := streams.LoadStore(ctx, app, counts)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for word, n := range old {
		if err := rows.Put(ctx, word, n); err != nil {
			return err
		}
	}
	return rows.Commit(ctx)
}

func ExampleLoadStore() {
	kafka := must(broker.Start())
	defer kafka.Close()
	check(kafka.CreateTopic("words", 2))

	b := streams.NewBuilder()
	counts := streams.From(b, serde.NewTopic("words", serde.String(), serde.String())).GroupByKey().Count("counts").Store()
	cfg := must(config.New(config.Map{config.ApplicationID: "wordcount", config.BootstrapServers: kafka.Addr()}))
	app, ctx := must(streams.New(must(b.Build()), cfg)), context.Background()
	check(seed(ctx, app, counts, map[string]int64{"light": 41}))

	rows := must(streams.LoadStore(ctx, app, counts))
	fmt.Println(rows.Get(ctx, "light"))
	check(rows.Close())
	// Output: 41 true <nil>
}
