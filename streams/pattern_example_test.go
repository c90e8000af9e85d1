package streams_test

import (
	"fmt"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func ExampleDetect() {
	type Payment struct {
		ID string
		OK bool
	}
	payments := serde.NewTopic("payments", serde.String(), serde.JSON[Payment]())
	b := streams.NewBuilder()
	byCard := streams.From(b, payments)

	failed := func(_ string, p Payment) bool { return !p.OK }
	passed := func(_ string, p Payment) bool { return p.OK }
	guessing := streams.NewPattern("failures", failed).Times(3).Consecutive().
		Next("success", passed).
		Within(10 * time.Minute)
	suspects, _ := streams.Detect(byCard, "suspects", guessing)
	suspects.ForEach(func(card string, m streams.Match[Payment]) error {
		fmt.Println(card, "paid", m.Last().Value.ID, "after failing from", m.First().Value.ID)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for i, ok := range []bool{false, true, false, false, false, false, true} {
		check(testutil.Input(d, payments).SendAt("c9", Payment{fmt.Sprint("p", i), ok}, clockAt("12:00").Add(time.Duration(i)*time.Minute)))
	}
	// Output: c9 paid p6 after failing from p3
}

func ExamplePattern_NotFollowedBy() {
	b := streams.NewBuilder()
	byOrder := streams.From(b, textTopic("order-events"))
	is := func(want string) func(_, event string) bool {
		return func(_, event string) bool { return event == want }
	}

	neverPaid := streams.NewPattern("order", is("placed")).NotFollowedBy(is("paid")).Within(15 * time.Minute)
	placedFirst := streams.TieBreak(func(_, event string) int { return map[string]int{"paid": 1}[event] })
	unpaid, _ := streams.Detect(byOrder, "unpaid", neverPaid, placedFirst)
	unpaid.ForEach(func(order string, _ streams.Match[string]) error {
		fmt.Println(order, "is unpaid")
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	in := testutil.Input(d, textTopic("order-events"))
	check(in.SendAt("o1", "paid", clockAt("12:00")))
	check(in.SendAt("o1", "placed", clockAt("12:00")))
	check(in.SendAt("o2", "placed", clockAt("12:01")))
	check(in.SendAt("o3", "placed", clockAt("12:02")))
	check(in.SendAt("o3", "paid", clockAt("12:17")))
	check(d.CloseWindows())
	// Output: o2 is unpaid
}

func ExamplePattern_Where() {
	b := streams.NewBuilder()
	prices := streams.From(b, countTopic("prices"))
	always := func(string, int64) bool { return true }

	rally := streams.NewPattern("start", always).
		Next("rises", always).AtLeast(2).
		Where(func(_ string, price int64, before streams.Partial[int64]) bool { return price > before.Last().Value }).
		Within(time.Hour).SkipPastLast()
	rallies, stalled := streams.Detect(prices, "rallies", rally)
	rallies.ForEach(func(stock string, m streams.Match[int64]) error {
		fmt.Println(stock, "rose", len(m.Step("rises").Events), "times, from", m.First().Value, "to", m.Last().Value)
		return nil
	})
	stalled.ForEach(func(stock string, m streams.Match[int64]) error {
		fmt.Println(stock, "timed out at", m.Last().Value)
		return nil
	})

	d := must(testutil.NewDriver(must(b.Build())))
	defer d.Close()
	for _, price := range []int64{9, 5, 6, 7, 8, 4} {
		check(testutil.Input(d, countTopic("prices")).Send("TEA", price))
	}
	check(d.CloseWindows())
	// Output:
	// TEA rose 3 times, from 5 to 8
	// TEA timed out at 4
}
