package check

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What the topologies and their models agree on.
const (
	PageWindow    = 2 * time.Second
	SectionWindow = 10 * time.Second
	VisitGap      = 1500 * time.Millisecond
	PayWithin     = 3 * time.Second
)

// Workload is an app's input, with the output that it must give. Input is in order of time across
// all topics, so no record is late if they are written one after another.
type Workload struct {
	// Preloaded is written before the app starts, Live while faults strike, and Closing afterwards.
	// Closing touches every key again and closes every window, so that damaged state shows.
	Preloaded, Live, Closing []Record
	// Streams are the topics whose offsets the app commits, and Globals those of global tables.
	Streams, Globals []string

	outputs map[string]output
}

// Outputs returns the names of the output topics.
func (w *Workload) Outputs() []string { return slices.Sorted(maps.Keys(w.outputs)) }

func (w *Workload) output(topic string, s shape) output {
	if w.outputs == nil {
		w.outputs = map[string]output{}
	}
	w.outputs[topic] = output{s, map[string][]string{}}
	return w.outputs[topic]
}

// Span is the event time of a workload: a backlog from Start, live input from Live, and the closing
// records from End. All are in milliseconds since 1970.
type Span struct{ Start, Live, End int64 }

// times returns about 15 different times for each second of the span.
func (s Span) times(random *rand.Rand) (times []int64) {
	for t := s.Start; t < s.End; t += 1 + random.Int64N(130) {
		times = append(times, t)
	}
	return times
}

// closings are so far apart that each closes all windows of the one before.
func (s Span) closings() []int64 { return []int64{s.End + 60_000, s.End + 120_000, s.End + 180_000} }

func (w *Workload) schedule(s Span, input []Record) *Workload {
	slices.SortStableFunc(input, func(a, b Record) int { return cmp.Compare(a.Time, b.Time) })
	for _, r := range input {
		switch {
		case r.Time < s.Live:
			w.Preloaded = append(w.Preloaded, r)
		case r.Time < s.End:
			w.Live = append(w.Live, r)
		default:
			w.Closing = append(w.Closing, r)
		}
	}
	return w
}

// Bank has "payments" of the form account: "id amount payee", some of them sent twice. Each must
// give its account's running sum in "balances", and be listed under its payee in "received".
// The sum must also be a row of the database, "booked", or if that refuses it a dead letter in "refused".
func Bank(random *rand.Rand, s Span) *Workload {
	const accounts = 24
	w := &Workload{Streams: []string{"payments"}}
	balances, received := w.output("balances", sums), w.output("received", table)
	booked, refused := w.output("booked", sums), w.output("refused", sums)
	var input []Record
	var sum [accounts]int
	pay := func(from, to int, at int64) {
		id, amount, payee := fmt.Sprint("p", len(input)), 1+random.IntN(99), fmt.Sprint("a", to)
		input = append(input, Record{"payments", fmt.Sprint("a", from), fmt.Sprint(id, " ", amount, " ", payee), at})
		sum[from] += amount
		balances.add(id, strconv.Itoa(sum[from]))
		received.add(payee, id)
		if Refused(id) {
			refused.add(id, strconv.Itoa(sum[from]))
		} else {
			booked.add(id, strconv.Itoa(sum[from]))
		}
	}
	for _, at := range s.times(random) {
		if len(input) == 0 || random.IntN(10) > 0 {
			pay(random.IntN(accounts), random.IntN(accounts), at)
			continue
		}
		again := input[random.IntN(len(input))]
		again.Time = at
		input = append(input, again)
	}
	for account := range accounts {
		pay(account, (account+1)%accounts, s.End)
	}
	return w.schedule(s, input)
}

// Refused reports whether the database refuses the row of a payment.
func Refused(id string) bool { return strings.HasSuffix(id, "7") }

// Tabs has "tabs-main" of the form tab: "id verb amount". The verb "add" must give the tab's running
// sum in "totals". A tab that "hold" has added to is later deleted by "release". After that, "ask"
// must find it empty, and so give only its own amount in "totals".
func Tabs(random *rand.Rand, s Span) *Workload {
	const lasting, mostHeld = 12, 60
	w := &Workload{Streams: []string{"tabs-main"}}
	totals := w.output("totals", sums)
	var input []Record
	var sum [lasting]int
	var held, released []string
	enter := func(tab, verb string, amount int, at int64) (id string) {
		id = fmt.Sprint("e", len(input))
		input = append(input, Record{"tabs-main", tab, fmt.Sprint(id, " ", verb, " ", amount), at})
		return id
	}
	add := func(tab int, at int64) {
		amount := 1 + random.IntN(99)
		sum[tab] += amount
		totals.add(enter(fmt.Sprint("t", tab), "add", amount, at), strconv.Itoa(sum[tab]))
	}
	for i, at := range s.times(random) {
		switch n := random.IntN(2 * mostHeld); {
		case n >= mostHeld:
			add(random.IntN(lasting), at)
		case n < len(held):
			enter(held[n], "release", 0, at)
			released = append(released, held[n])
			held = slices.Delete(held, n, n+1)
		default:
			held = append(held, fmt.Sprint("h", i))
			enter(held[len(held)-1], "hold", 1+random.IntN(99), at)
		}
	}
	for tab := range lasting {
		add(tab, s.End)
	}
	for _, tab := range released {
		totals.add(enter(tab, "ask", 1, s.End), "1")
	}
	return w.schedule(s, input)
}

// Windows has "views" of the form user: "id section/page". Their ids must be listed by page and
// window in "pages", those lists again by section in "sections", and by user and session in
// "visits". An output's key is the window's key, "@" and its start.
func Windows(random *rand.Rand, s Span) *Workload {
	const users, pagesEach, sectionCount = 16, 4, 4
	w := &Workload{Streams: []string{"views"}}
	pages, sections, visits := w.output("pages", finals), w.output("sections", finals), w.output("visits", finals)
	var input []Record
	var began, last [users]int64
	for i, at := range s.times(random) {
		id, user, section := fmt.Sprint("v", i), random.IntN(users), fmt.Sprint("s", random.IntN(sectionCount))
		page := fmt.Sprint(section, "/", random.IntN(pagesEach))
		input = append(input, Record{"views", fmt.Sprint("u", user), id + " " + page, at})
		pages.add(fmt.Sprint(page, "@", at-at%PageWindow.Milliseconds()), id)
		sections.add(fmt.Sprint(section, "@", at-at%SectionWindow.Milliseconds()), id)
		if at-last[user] > VisitGap.Milliseconds() {
			began[user] = at
		}
		last[user] = at
		visits.add(fmt.Sprint("u", user, "@", began[user]), id)
	}
	for _, at := range s.closings() {
		for i := range users { // There are as many pages.
			input = append(input, Record{"views", fmt.Sprint("u", i), fmt.Sprint(End, " s", i/pagesEach, "/", i%pagesEach), at})
		}
	}
	return w.schedule(s, input)
}

// Shop has "orders" of the form id: "product country", "receipts" of the form id: order, "prices"
// by product, and the global "countries". An order must have its receipts within PayWithin, or
// else "unpaid", in "paid"; and its price at that time, "/" and its country's name in "priced".
//
// The same is asked with no repartition. "bookings" and "confirmations" are the orders and receipts
// by order, and give "confirmed". "queries", of the form product: id, look up "offers", which are
// the prices again, and give "quoted".
func Shop(random *rand.Rand, s Span) *Workload {
	const products, countries = 12, 6
	w := &Workload{Streams: []string{"orders", "receipts", "prices", "queries", "offers", "bookings", "confirmations"}, Globals: []string{"countries"}}
	paid, priced, quoted := w.output("paid", events), w.output("priced", events), w.output("quoted", events)
	w.outputs["confirmed"] = paid
	var input []Record
	var price [products]string
	setPrice := func(product int, at int64) {
		price[product] = fmt.Sprint(len(input))
		key := fmt.Sprint("p", product)
		input = append(input, Record{"prices", key, price[product], at}, Record{"offers", key, price[product], at})
	}
	for _, name := range []string{"outdated", "land"} {
		for country := range countries {
			input = append(input, Record{"countries", fmt.Sprint("c", country), fmt.Sprint(name, country), s.Start - 1})
		}
	}
	for product := range products {
		setPrice(product, s.Start-1)
	}
	order := func(product int, at int64) {
		id, country := fmt.Sprint("o", len(input)), random.IntN(countries)
		input = append(input, Record{"orders", id, fmt.Sprint("p", product, " c", country), at})
		input = append(input, Record{"bookings", id, id, at})
		priced.add(id, fmt.Sprint(price[product], "/land", country))
		for n := range random.IntN(3) {
			receipt, after := fmt.Sprint("r", n, id), random.Int64N(PayWithin.Milliseconds()*3/2)
			input = append(input, Record{"receipts", receipt, id, at + after})
			input = append(input, Record{"confirmations", id, receipt, at + after})
			if after <= PayWithin.Milliseconds() {
				paid.add(id, receipt)
			}
		}
		if paid.items[id] == nil {
			paid.add(id, "unpaid")
		}
	}
	for _, at := range s.times(random) {
		switch n := random.IntN(10); {
		case n < 5:
			order(random.IntN(products), at)
		case n < 7:
			id, product := fmt.Sprint("q", len(input)), random.IntN(products)
			input = append(input, Record{"queries", fmt.Sprint("p", product), id, at})
			quoted.add(id, price[product])
		case n < 9:
			setPrice(random.IntN(products), at)
		default: // A lookup in a global row that changes has no one right result, so no order uses these.
			input = append(input, Record{"countries", fmt.Sprint("new", at), "elsewhere", at})
		}
	}
	for product := range products {
		order(product, s.End)
	}
	for round, at := range s.closings() {
		for i := range 24 {
			id := fmt.Sprint(End, round, "-", i)
			input = append(input, Record{"orders", id, fmt.Sprint("p", i%products, " c0"), at}, Record{"receipts", id, id, at},
				Record{"bookings", id, id, at})
		}
	}
	return w.schedule(s, input)
}
