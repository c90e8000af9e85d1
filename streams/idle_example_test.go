package streams_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleIdleTimeout() {
	b := streams.NewBuilder(streams.IdleTimeout(time.Minute))
	views := streams.From(b, textTopic("views"))
	hourly := streams.WindowBy(views.GroupByKey(), streams.Tumbling(time.Hour, 5*time.Minute))
	streams.Final(hourly.Count("hourly")).ForEach(printWindow)

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, textTopic("views")).SendAt("home", "", clockAt("12:50")))
	check(d.Advance(14 * time.Minute))
	fmt.Println("still open")
	check(d.Advance(time.Minute))
	// Output:
	// still open
	// home 12:00 13:00 1
}

// However the tasks race, each hour's count is whole.
func Example_shuffledSchedules() {
	b := streams.NewBuilder()
	byPage := streams.GroupBy(streams.From(b, textTopic("views")), func(_, page string) string { return page })
	hours := streams.Tumbling(time.Hour, 0)
	counts := windowTopic("counts", hours, serde.Int64())
	streams.Final(streams.WindowBy(byPage, hours).Count("hourly")).To(counts)
	topology := must(b.Build())

	for seed := range uint64(3) {
		d := must(testutil.NewDriver(topology, testutil.Shuffle(seed)))
		for i := range 100 {
			check(testutil.Input(d, textTopic("views")).SendAt(fmt.Sprint("user", i), "home", clockAt("12:00").Add(time.Duration(i)*time.Minute)))
		}
		check(d.CloseWindows())
		results := must(testutil.Output(d, counts).Read())
		fmt.Println(results[0].Value, results[1].Value)
		check(d.Close())
	}
	// Output:
	// 60 40
	// 60 40
	// 60 40
}

// backlogOfViews starts a broker whose topic "views" has a view of "home" each minute for three
// hours in each of four partitions. It returns an app's settings, and a function to clean up.
func backlogOfViews() (*config.Config, func()) {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, "views")))
	client := must(kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner())))
	defer client.Close()
	var views []*kgo.Record
	for i := range 4 * 180 {
		views = append(views, &kgo.Record{Topic: "views", Partition: int32(i % 4), Value: []byte("home"), Timestamp: clockAt("12:00").Add(time.Duration(i/4) * time.Minute)})
	}
	check(client.ProduceSync(context.Background(), views...).FirstErr())
	dir := must(os.MkdirTemp("", "views"))
	cfg := must(config.New(config.Map{config.ApplicationID: "views", config.BootstrapServers: cluster.ListenAddrs()[0], config.StateDir: dir}))
	return cfg, func() {
		cluster.Close()
		check(os.RemoveAll(dir))
	}
}

func ExampleAlignSources() {
	cfg, cleanUp := backlogOfViews()
	defer cleanUp()
	quiet := streams.Logger(slog.New(slog.DiscardHandler))

	b := streams.NewBuilder()
	byPage := streams.GroupBy(streams.From(b, textTopic("views")), func(_, page string) string { return page })
	hourly := streams.WindowBy(byPage, streams.Tumbling(time.Hour, 5*time.Minute))
	streams.Final(hourly.Count("hourly")).ForEach(printWindow)

	app := must(streams.New(must(b.Build()), cfg, streams.AlignSources(5*time.Minute), streams.CloseWindowsAtEnd(), quiet))
	totals := must(app.RunToEnd(context.Background()))
	fmt.Println("late:", totals.Dropped["late"])
	// Output:
	// home 12:00 13:00 240
	// home 13:00 14:00 240
	// home 14:00 15:00 240
	// late: 0
}

func ExampleCloseWindowsAtEnd() {
	cfg, cleanUp := backlogOfViews()
	defer cleanUp()
	quiet := streams.Logger(slog.New(slog.DiscardHandler))

	b := streams.NewBuilder()
	byPage := streams.GroupBy(streams.From(b, textTopic("views")), func(_, page string) string { return page })
	daily := streams.WindowBy(byPage, streams.Tumbling(24*time.Hour, 0))
	streams.Final(daily.Count("daily")).ForEach(printWindow)

	app := must(streams.New(must(b.Build()), cfg, streams.CloseWindowsAtEnd(), quiet))
	must(app.RunToEnd(context.Background()))
	// Output:
	// home 00:00 00:00 720
}
