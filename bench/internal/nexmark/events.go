// Package nexmark has the events of the Nexmark benchmark, an online auction, and Freshet's side of
// its queries. Flink's side is the Maven project bench/flink.
package nexmark

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
)

// Person is someone who has just registered. All times are in epoch milliseconds.
type Person struct {
	ID         int64  `json:"id"`
	Name       string `json:"name"`
	Email      string `json:"emailAddress"`
	CreditCard string `json:"creditCard"`
	City       string `json:"city"`
	State      string `json:"state"`
	DateTime   int64  `json:"dateTime"`
	Extra      string `json:"extra"`
}

// Auction is an item that has just been put up for sale.
type Auction struct {
	ID          int64  `json:"id"`
	ItemName    string `json:"itemName"`
	Description string `json:"description"`
	InitialBid  int64  `json:"initialBid"`
	Reserve     int64  `json:"reserve"`
	DateTime    int64  `json:"dateTime"`
	Expires     int64  `json:"expires"`
	Seller      int64  `json:"seller"`
	Category    int64  `json:"category"`
	Extra       string `json:"extra"`
}

// Bid is an offer in an auction.
type Bid struct {
	Auction  int64  `json:"auction"`
	Bidder   int64  `json:"bidder"`
	Price    int64  `json:"price"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	DateTime int64  `json:"dateTime"`
	Extra    string `json:"extra"`
}

// Events come in rounds of one person, then some auctions, then some bids.
const (
	AuctionsPerRound = 3
	BidsPerRound     = 46
	EventsPerRound   = 1 + AuctionsPerRound + BidsPerRound
)

const (
	eventsPerMs = 10
	// firstID gives all ids seven digits, so that they sort alike as numbers and as text.
	firstID = 1_000_000
	// hotSpell is the number of new people or auctions after which another becomes the popular one.
	hotSpell = 100
	// An event names one of the latest people or auctions, or one of the next few to come.
	activePeople, activeAuctions, upcoming = 1000, 100, 10
)

// Generator makes the i-th event of each kind. Given the same calls and seed, it makes the same events.
type Generator struct {
	*rand.Rand
	// Start is the time of the first event.
	Start int64
}

// Person returns a person, of about 300 bytes as JSON.
func (g Generator) Person(i int64) Person {
	return Person{
		ID: firstID + i, Name: g.text(5) + " " + g.text(6), Email: g.text(7) + "@" + g.text(5) + ".com",
		CreditCard: fmt.Sprintf("%016d", g.Int64N(1e16)), City: g.oneOf("Phoenix", "Oakland", "Boise", "Portland", "Seattle", "Cheyenne"),
		State: g.oneOf("AZ", "CA", "ID", "OR", "WA", "WY"), DateTime: g.time(i, 0), Extra: g.text(130),
	}
}

// Auction returns an auction, of about 600 bytes. Three in four are the popular seller's.
func (g Generator) Auction(i int64) Auction {
	round := i / AuctionsPerRound
	now, opening := g.time(round, 1+i%AuctionsPerRound), g.price()
	return Auction{
		ID: firstID + i, ItemName: g.text(12), Description: g.text(50), InitialBid: opening, Reserve: opening + g.price(),
		DateTime: now, Expires: now + 1 + g.Int64N(333), Seller: g.id(round, activePeople, 0.75), Category: 10 + g.Int64N(5), Extra: g.text(390),
	}
}

// Bid returns a bid, of about 240 bytes. Half are for the popular auction, and three in four are the popular bidder's.
func (g Generator) Bid(i int64) Bid {
	round := i / BidsPerRound
	return Bid{
		Auction: g.id((round+1)*AuctionsPerRound-1, activeAuctions, 0.5), Bidder: g.id(round, activePeople, 0.75), Price: g.price(),
		Channel: g.oneOf("Apple", "Baidu", "Facebook", "Google"), URL: "https://www.nexmark.example/" + g.text(4) + "/" + g.text(4) + "/item.htm?query=1",
		DateTime: g.time(round, 1+AuctionsPerRound+i%BidsPerRound), Extra: g.text(68),
	}
}

func (g Generator) time(round, place int64) int64 {
	return g.Start + (round*EventsPerRound+place)/eventsPerMs
}

// id picks the popular one with the given probability, and else any that is active or upcoming.
func (g Generator) id(latest, active int64, popular float64) int64 {
	if g.Float64() < popular {
		return firstID + latest - latest%hotSpell
	}
	return firstID + latest + upcoming - g.Int64N(min(active, latest+1)+upcoming)
}

// price is in cents, from a dollar to a million, and as likely in each power of ten.
func (g Generator) price() int64 { return int64(math.Pow(10, 2+6*g.Float64())) }

func (g Generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

// text returns n letters, give or take a fifth.
func (g Generator) text(n int) string {
	n += g.IntN(n/5*2+1) - n/5
	return letters()[g.IntN(len(letters())-n):][:n]
}

var letters = sync.OnceValue(func() string {
	random, all := rand.New(rand.NewPCG(1, 1)), make([]byte, 1<<20)
	for i := range all {
		all[i] = byte('a' + random.IntN(26))
	}
	return string(all)
})
