package streams_test

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleNewTimers() {
	type Record = streams.Record[string, string]
	carts, reminders := textTopic("carts"), textTopic("reminders")
	b := streams.NewBuilder()

	abandoned := streams.NewTimers("abandoned", serde.String())
	remind := func(task *streams.Task, forward func(Record)) (streams.Processor[string, string], error) {
		timers, err := abandoned.Open(task, func(user string, _ time.Time) error {
			forward(Record{Key: user, Value: "still shopping?"})
			return nil
		})
		return func(r Record) error {
			if r.Value == "checkout" {
				return timers.Cancel(r.Key)
			}
			return timers.Set(r.Key, r.Time.Add(time.Hour))
		}, err
	}
	streams.Process(streams.From(b, carts), "remind", remind, streams.UseTimers(abandoned)).To(reminders)

	d := must(testutil.NewDriver(must(b.Build()), testutil.Partitions(1)))
	defer d.Close()
	in := testutil.Input(d, carts)
	check(in.SendAt("ada", "tea", clockAt("12:00")))
	check(in.SendAt("bob", "mug", clockAt("12:10")))
	check(in.SendAt("ada", "pot", clockAt("12:20")))
	check(in.SendAt("bob", "checkout", clockAt("12:30")))
	check(d.Restart())
	check(in.SendAt("eve", "tea", clockAt("14:00")))
	for _, r := range must(testutil.Output(d, reminders).Read()) {
		fmt.Println(r.Time.UTC().Format("15:04"), r.Key, r.Value)
	}
	// Output: 13:20 ada still shopping?
}

func ExampleStream_SortByTime() {
	b := streams.NewBuilder()
	streams.From(b, textTopic("moves")).SortByTime("sorted", 5*time.Minute).ForEach(func(parcel, place string) error {
		fmt.Println(parcel, place)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	in := testutil.Input(d, textTopic("moves"))
	check(in.SendAt("p1", "van", clockAt("12:04")))
	check(in.SendAt("p1", "depot", clockAt("12:00")))
	check(in.SendAt("p1", "door", clockAt("12:30")))
	check(d.CloseWindows())
	// Output:
	// p1 depot
	// p1 van
	// p1 door
}
