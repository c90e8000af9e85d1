package streams_test

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleErrorPolicy() {
	b := streams.NewBuilder(streams.ErrorPolicy(func(e *streams.RecordError) streams.Policy {
		if errors.Is(e.Err, strconv.ErrSyntax) {
			return streams.Skip
		}
		return streams.Fail
	}))
	streams.MapValues(streams.From(b, textTopic("amounts")), func(_, text string) (int, error) { return strconv.Atoi(text) })

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	in := testutil.Input(d, textTopic("amounts"))
	fmt.Println(in.Send("a", "twelve"), d.Dropped())
	fmt.Println(errors.Is(in.Send("b", "99999999999999999999"), strconv.ErrRange))
	// Output:
	// <nil> map[skipped:1]
	// true
}

func ExampleEventTimeOfRecord() {
	b := streams.NewBuilder()
	streams.From(b, textTopic("scans"), streams.EventTimeOfRecord(func(r streams.Record[string, string], _ streams.Position) (time.Time, error) {
		for _, h := range r.Headers {
			if h.Key == "scanned" {
				return time.Parse(time.RFC3339, string(h.Value))
			}
		}
		return r.Time, nil
	})).To(textTopic("by-depot"), streams.PartitionByRecord(func(r streams.Record[string, string], partitions int32) int32 {
		return int32(len(r.Value)) % partitions
	}))

	d := must(testutil.NewDriver(must(b.Build()), testutil.Partitions(4)))
	defer d.Close()
	check(testutil.Input(d, textTopic("scans")).SendRecord(streams.Record[string, string]{
		Key: "parcel", Value: "Ulm", Headers: []serde.Header{{Key: "scanned", Value: []byte("2025-03-01T08:00:00Z")}},
	}))
	for _, r := range must(testutil.Output(d, textTopic("by-depot")).Read()) {
		fmt.Println(r.Time.UTC().Format(time.DateTime), "partition", r.Partition)
	}
	// Output: 2025-03-01 08:00:00 partition 3
}

func ExampleDefaultJSON() {
	type basket struct{ Items []string }
	b := streams.NewBuilder(streams.DefaultJSON())
	streams.Aggregate(streams.From(b, textTopic("picks")).GroupByKey(), "baskets", func(_, item string, all basket) (basket, error) {
		return basket{append(all.Items, item)}, nil
	}).To(serde.Topic[string, basket]{Name: "baskets"})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	check(testutil.Input(d, textTopic("picks")).Send("ada", "tea"))
	fmt.Println(must(testutil.Latest(d, textTopic("baskets"))))
	// Output: map[ada:{"Items":["tea"]}]
}
