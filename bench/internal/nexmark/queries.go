package nexmark

import (
	"slices"
	"strconv"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// span is the size of every window, and the gap between sessions.
const span = 10 * time.Second

type window = streams.Windowed[int64]

// q1 gives each bid's price in euros.
func q1(t topics) {
	type converted struct {
		Auction  int64   `json:"auction"`
		Bidder   int64   `json:"bidder"`
		Price    float64 `json:"price"`
		DateTime int64   `json:"dateTime"`
		Extra    string  `json:"extra"`
	}
	streams.MapValues(t.bids(), func(_ int64, b Bid) (converted, error) {
		return converted{b.Auction, b.Bidder, float64(908*b.Price) / 1000, b.DateTime, b.Extra}, nil
	}).To(results[converted](t))
}

// q3 finds who in three states sells in category 10. An auction may come before its seller.
func q3(t topics) {
	type sale struct {
		Name    string `json:"name"`
		City    string `json:"city"`
		State   string `json:"state"`
		Auction int64  `json:"id"`
	}
	local := t.people().Filter(func(_ int64, p Person) bool { return p.State == "OR" || p.State == "ID" || p.State == "CA" })
	people := streams.MapValues(local, func(_ int64, p Person) (sale, error) {
		return sale{Name: p.Name, City: p.City, State: p.State}, nil
	}).ToTable("people")
	wanted := t.auctions().Filter(func(_ int64, a Auction) bool { return a.Category == 10 })
	sellers := streams.MapValues(wanted, func(_ int64, a Auction) (int64, error) { return a.Seller, nil }).ToTable("sellers")
	streams.JoinForeignKey(sellers, people, "sales", func(_, seller int64) (int64, bool) { return seller, true },
		func(auction, _ int64, s sale) (sale, error) {
			s.Auction = auction
			return s, nil
		}).To(results[sale](t))
}

// q5 finds, every 2 s, the auction with the most bids in the last 10 s. The lowest id wins a tie.
func q5(t topics) {
	type hottest struct {
		Start   int64 `json:"starttime"`
		Auction int64 `json:"auction"`
		Bids    int64 `json:"num"`
	}
	counts := streams.WindowBy(t.bids().GroupByKey(), streams.Hopping(span, 2*time.Second, 0)).Count("counts")
	byWindow := streams.Map(streams.Final(counts), func(w window, bids int64) (int64, streams.Ranked, error) {
		return w.Start.UnixMilli(), streams.Ranked{Item: strconv.FormatInt(w.Key, 10), Score: float64(bids)}, nil
	})
	top := streams.TopN(byWindow.GroupByKey(), "hottest", 1, streams.Combine())
	streams.MapValues(top.ToStream(), func(start int64, top []streams.Ranked) (hottest, error) {
		auction, err := strconv.ParseInt(top[0].Item, 10, 64)
		return hottest{start, auction, int64(top[0].Score)}, err
	}).To(results[hottest](t))
}

// q7 finds the highest bid of each 10 s. The earliest wins a tie.
func q7(t topics) {
	byWindow := streams.GroupBy(t.bids(), func(_ int64, b Bid) int64 { return b.DateTime / span.Milliseconds() })
	byWindow.Reduce("highest", func(_ int64, a, b Bid) (Bid, error) {
		if b.Price > a.Price || (b.Price == a.Price && b.DateTime < a.DateTime) {
			return b, nil
		}
		return a, nil
	}, streams.Combine()).To(results[Bid](t))
}

// q8 finds the people who registered and opened an auction within the same 10 s.
func q8(t topics) {
	type activity struct {
		Name  string
		Sells bool
	}
	type newSeller struct {
		ID    int64  `json:"id"`
		Name  string `json:"name"`
		Start int64  `json:"starttime"`
	}
	windows := streams.Tumbling(span, 0)
	registered := streams.Cogroup(streams.WindowBy(t.people().GroupByKey(), windows), func(_ window, p Person, a activity) (activity, error) {
		return activity{p.Name, a.Sells}, nil
	})
	bySeller := streams.Map(t.auctions(), func(id int64, a Auction) (int64, int64, error) { return a.Seller, id, nil })
	sold := streams.Cogroup(streams.WindowBy(bySeller.GroupByKey(), windows), func(_ window, _ int64, a activity) (activity, error) {
		return activity{a.Name, true}, nil
	})
	streams.FlatMap(streams.Final(registered.With(sold).Aggregate("activity")), func(w window, a activity, emit func(int64, newSeller)) error {
		if a.Name != "" && a.Sells {
			emit(w.Key, newSeller{w.Key, a.Name, w.Start.UnixMilli()})
		}
		return nil
	}).To(results[newSeller](t))
}

// q11 counts each bidder's bids by session. As in SQL, a session ends one gap after its last bid.
func q11(t topics) {
	type session struct {
		Bidder int64 `json:"bidder"`
		Bids   int64 `json:"num"`
		Start  int64 `json:"starttime"`
		End    int64 `json:"endtime"`
	}
	byBidder := streams.Map(t.bids(), func(auction int64, b Bid) (int64, int64, error) { return b.Bidder, auction, nil })
	counts := streams.WindowBy(byBidder.GroupByKey(), streams.Sessions(span, 0)).Count("sessions")
	streams.Map(streams.Final(counts), func(w window, bids int64) (int64, session, error) {
		return w.Key, session{w.Key, bids, w.Start.UnixMilli(), w.End.Add(span).UnixMilli()}, nil
	}).To(results[session](t))
}

// q19 keeps each auction's ten highest bids, as a row for each rank. The earliest wins a tie.
// TopN ranks names, not whole records, so this is an Aggregate.
func q19(t topics) {
	type place struct {
		Auction int64 `json:"auction"`
		Rank    int   `json:"rank"`
	}
	type rankedBid struct {
		Bid
		Rank int `json:"rank"`
	}
	const n = 10
	top := streams.Aggregate(t.bids().GroupByKey(), "top", func(_ int64, b Bid, top []Bid) ([]Bid, error) {
		at := len(top)
		for at > 0 && top[at-1].Price < b.Price {
			at--
		}
		if at == n {
			return top, nil
		}
		return slices.Insert(top[:min(len(top), n-1)], at, b), nil
	})
	streams.FlatMap(top.ToStream(), func(auction int64, top []Bid, emit func(place, rankedBid)) error {
		for i, b := range top {
			emit(place{auction, i + 1}, rankedBid{b, i + 1})
		}
		return nil
	}).To(serde.NewTopic(t.Output, serde.JSON[place](), serde.JSON[rankedBid]()))
}
