package streams_test

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// clockAt returns a time of day, such as "12:05".
func clockAt(text string) time.Time { return must(time.Parse("2006-01-02 15:04", "2025-01-01 "+text)) }

func printWindow[V any](k streams.Windowed[string], v V) error {
	fmt.Println(k.Key, k.Start.Format("15:04"), k.End.Format("15:04"), v)
	return nil
}

// viewAt runs a topology with one view of a page at each time.
func viewAt(b *streams.Builder, times ...string) {
	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for _, at := range times {
		check(testutil.Input(d, textTopic("views")).SendAt("home", "viewed "+at, clockAt(at)))
	}
}

func ExampleWindowBy() {
	b := streams.NewBuilder()
	views := streams.From(b, textTopic("views"))
	counts := streams.WindowBy(views.GroupByKey(), streams.Hopping(10*time.Minute, 5*time.Minute, 0)).Count("views")
	counts.ToStream().ForEach(printWindow)

	viewAt(b, "12:01", "12:06")
	// Output:
	// home 11:55 12:05 1
	// home 12:00 12:10 1
	// home 12:00 12:10 2
	// home 12:05 12:15 1
}

func ExampleFinal() {
	b := streams.NewBuilder()
	views := streams.From(b, textTopic("views"))
	hourly := streams.WindowBy(views.GroupByKey(), streams.Tumbling(time.Hour, 5*time.Minute))
	streams.Final(hourly.Count("hourly")).ForEach(printWindow)
	streams.Late(hourly).ForEach(func(page, view string) error {
		fmt.Println("too late:", page, view)
		return nil
	})

	viewAt(b, "12:10", "13:02", "12:59", "13:05", "12:30")
	// Output:
	// home 12:00 13:00 2
	// too late: home viewed 12:30
}

func ExampleMergeSessions() {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[[]string]()))
	views := streams.From(b, textTopic("views"))
	visits := streams.Aggregate(streams.WindowBy(views.GroupByKey(), streams.Sessions(30*time.Minute, time.Hour)), "visits",
		func(_ streams.Windowed[string], view string, all []string) ([]string, error) {
			return append(all, view), nil
		},
		streams.MergeSessions(func(_ streams.Windowed[string], earlier, later []string) ([]string, error) {
			return append(earlier, later...), nil
		}))
	visits.SuppressUntilClosed("closed-visits").ToStream().ForEach(printWindow)

	viewAt(b, "12:00", "12:50", "12:25", "18:00")
	// Output:
	// home 12:00 12:50 [viewed 12:00 viewed 12:50 viewed 12:25]
}

func ExampleTable_Suppress() {
	b := streams.NewBuilder()
	counts := streams.From(b, textTopic("views")).GroupByKey().Count("views")
	calmer := counts.Suppress("calmer", 5*time.Minute, streams.BufferRecords(10_000), streams.EmitEarly())
	calmer.ToStream().ForEach(func(page string, n int64) error {
		fmt.Println(page, n)
		return nil
	})

	viewAt(b, "12:00", "12:01", "12:05", "12:06")
	// Output: home 3
}

func ExampleCogroup() {
	type Account struct {
		Cents int64
		Notes []string
	}
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[Account]()))
	payments, notes := streams.From(b, countTopic("payments")), streams.From(b, textTopic("notes"))
	accounts := streams.Cogroup(payments.GroupByKey(), func(_ string, cents int64, a Account) (Account, error) {
		a.Cents += cents
		return a, nil
	}).With(streams.Cogroup(notes.GroupByKey(), func(_, note string, a Account) (Account, error) {
		a.Notes = append(a.Notes, note)
		return a, nil
	})).Aggregate("accounts")

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, countTopic("payments")).Send("ada", 250))
	check(testutil.Input(d, textTopic("notes")).Send("ada", "moved house"))
	fmt.Println(must(testutil.Entries(d, accounts.Store()))[0].Value)
	// Output: {250 [moved house]}
}

func ExampleNewWindowStore() {
	recent := streams.NewWindowStore("recent", serde.String(), serde.String(), time.Minute, time.Hour)
	b := streams.NewBuilder()
	streams.Process(streams.From(b, textTopic("views")), "look-back",
		func(t *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
			state, err := recent.Open(t)
			return func(r streams.Record[string, string]) error {
				now := streams.Windowed[string]{Key: r.Key, Start: r.Time}
				earlier := streams.Windowed[string]{Key: r.Key, Start: r.Time.Add(-10 * time.Minute)}
				for e, err := range state.Range(earlier, now) {
					if err != nil {
						return err
					}
					fmt.Println(r.Value, "after", e.Value)
				}
				return state.Put(now, r.Value)
			}, err
		}, streams.UseStore(recent))

	viewAt(b, "12:00", "12:30", "12:35")
	// Output: viewed 12:35 after viewed 12:30
}
