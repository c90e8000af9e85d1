package app

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Store is the name of every aggregate's store.
const Store = "counts"

// Call is how long the slow call of the topologies sync and async takes.
const Call = 10 * time.Millisecond

// FinalWindow is the size of the windows of the topologies final-1 and final-2, whose number is that
// of their repartitions. It is no multiple of the commit interval, so they end at all points of one.
const FinalWindow = 370 * time.Millisecond

const span = 10 * time.Second

// Bid is an offer in an auction.
type Bid struct {
	ID      int64  `json:"id"`
	Auction int64  `json:"auction"`
	Bidder  int64  `json:"bidder"`
	Price   int64  `json:"price"`
	Time    int64  `json:"time"`
	Channel string `json:"channel"`
	URL     string `json:"url"`
}

// Serial returns the number that every raw value starts with.
func Serial(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

// Separates reports whether r is between words, which are runs of ASCII letters and digits.
func Separates(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9')
}

func topic[V any](name string, value serde.Serde[V]) serde.Topic[string, V] {
	return serde.NewTopic(name, serde.String(), value)
}

func build(job Job, p *progress) (*streams.Topology, error) {
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[[]int32]()))
	raw := func() streams.Stream[string, []byte] {
		return streams.From(b, topic(job.Inputs[0], serde.Bytes())).Peek(func(_ string, v []byte) { p.count(Serial(v)) })
	}
	bids := func(input int) streams.Stream[string, Bid] {
		return streams.From(b, topic(job.Inputs[input], serde.JSON[Bid]())).Peek(func(_ string, bid Bid) { p.count(bid.ID) })
	}
	words := func() streams.Grouped[string, string] {
		lines := streams.From(b, topic(job.Inputs[0], serde.String()))
		return streams.GroupBy(streams.FlatMapValues(lines, func(_, line string, emit func(string)) error {
			p.begin()
			splitWords(line, emit)
			return nil
		}), func(_, word string) string { return word })
	}
	countIn := func(w streams.Windows) {
		streams.WindowBy(bids(0).GroupByKey(), w).Count(Store).
			To(serde.NewTopic(job.Output, streams.WindowedSerde(serde.String(), w), serde.Int64()))
	}
	rawOut, bidsOut, countsOut := topic(job.Output, serde.Bytes()), topic(job.Output, serde.JSON[Bid]()), topic(job.Output, serde.Int64())

	switch job.Topology {
	case "copy":
		raw().To(rawOut)
	case "json":
		streams.MapValues(bids(0), func(_ string, bid Bid) (Bid, error) {
			bid.Price = bid.Price * 908 / 1000
			return bid, nil
		}).To(bidsOut)
	case "wordcount":
		words().Count(Store).To(countsOut)
	case "wordcount-combined":
		words().Count(Store, streams.Combine()).To(countsOut)
	case "window":
		countIn(streams.Hopping(span, 2*time.Second, 0))
	case "session":
		countIn(streams.Sessions(span, 0))
	case "rekeyed", "rekeyed-graced":
		w := streams.Tumbling(span, 0)
		if job.Topology == "rekeyed-graced" {
			w = streams.Tumbling(span, 48*time.Hour)
		}
		// Each input has tasks of its own, which can race the other's.
		byBidder := func(input int) streams.Stream[string, int64] {
			return streams.Map(bids(input), func(_ string, bid Bid) (string, int64, error) {
				return strconv.FormatInt(bid.Bidder%10_000, 10), bid.Price, nil
			}).Repartition(fmt.Sprint("by-bidder-", input))
		}
		all := byBidder(0)
		if len(job.Inputs) > 1 {
			all = all.Merge(byBidder(1))
		}
		streams.WindowBy(all.GroupByKey(), w).Count(Store).To(serde.NewTopic(job.Output, streams.WindowedSerde(serde.String(), w), serde.Int64()))
	case "final-1", "final-2":
		s := raw()
		for hop := range job.Topology[len("final-")] - '0' {
			s = s.Repartition(fmt.Sprint("hop", hop))
		}
		w := streams.Tumbling(FinalWindow, 0)
		streams.Final(streams.WindowBy(s.GroupByKey(), w).Count(Store)).To(serde.NewTopic(job.Output, streams.WindowedSerde(serde.String(), w), serde.Int64()))
	case "join":
		streams.JoinStreams(bids(0), bids(1), "pairs", streams.JoinWindow{Before: span, After: span}, func(_ string, left, right Bid) (Bid, error) {
			left.Price = max(left.Price, right.Price)
			return left, nil
		}).To(bidsOut)
	case "count":
		raw().GroupByKey().Count(Store).To(countsOut)
	case "slice":
		lists := streams.Aggregate(raw().GroupByKey(), Store, func(_ string, v []byte, list []int32) ([]int32, error) {
			return append(list, int32(Serial(v)%10)), nil
		})
		streams.MapValues(lists.ToStream(), func(_ string, list []int32) (int64, error) { return int64(len(list)), nil }).To(countsOut)
	case "sync":
		streams.MapValues(raw(), func(_ string, v []byte) ([]byte, error) {
			time.Sleep(Call)
			return v, nil
		}).To(rawOut)
	case "async":
		streams.MapValuesAsync(raw(), func(_ context.Context, _ string, v []byte) ([]byte, error) {
			time.Sleep(Call)
			return v, nil
		}, streams.Concurrency(256)).To(rawOut)
	default:
		return nil, fmt.Errorf("no topology %q", job.Topology)
	}
	return b.Build()
}

// splitWords is the same loop as Java's.
func splitWords(line string, emit func(string)) {
	start := 0
	for i := 0; i <= len(line); i++ {
		if i == len(line) || Separates(rune(line[i])) {
			if i > start {
				emit(strings.ToLower(line[start:i]))
			}
			start = i + 1
		}
	}
}

// digest sums each key's checksum times its count.
func digest(ctx context.Context, app *streams.App) (sum int64, err error) {
	for row, err := range streams.NewStore(Store, serde.String(), serde.Int64()).Query(app).All(ctx) {
		if err != nil {
			return 0, err
		}
		sum += int64(crc32.ChecksumIEEE([]byte(row.Key))) * row.Value
	}
	return sum, nil
}
