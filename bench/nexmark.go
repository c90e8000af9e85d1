package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/nexmark"
	"github.com/freshet-go/freshet/serde"
)

const (
	nexmarkEvents = 4e6
	// People and auctions are few among the events, so the queries that read them get this many times as much.
	sellersFactor = 10
	// The goals for Freshet's records per CPU-second over those of the better Flink: in each query, and as a geometric mean.
	queryTarget, meanTarget = 2, 3
)

type queryResult struct {
	Freshet *figures `json:"freshet,omitempty"`
	RocksDB *figures `json:"flink-rocksdb,omitempty"`
	Heap    *figures `json:"flink-heap,omitempty"`
}

func nexmarkSteps() (all []step) {
	for _, q := range nexmark.Queries {
		all = append(all, step{q.Name, func(h *harness, ctx context.Context) error { return h.compareWithFlink(ctx, q) }})
	}
	return all
}

// compareWithFlink gives Flink a warm-up, but times Freshet whole: its sources may run far ahead of
// the stages behind a repartition topic, so a mark would not divide its work evenly.
func (h *harness) compareWithFlink(ctx context.Context, q nexmark.Query) error {
	delete(h.results.Nexmark, q.Name)
	t := trial{
		topology: q.Name, inputs: nexmarkInputs(q, h.scaled(nexmarkEvents)/nexmark.EventsPerRound),
		digester: func() digester { return &rowDigest{table: q.Table, last: map[string]uint64{}} },
	}
	sides := []side{freshet}
	if h.java {
		sides = append(sides, flinkRocksDB, flinkHeap)
	}
	runs := map[side][]run{}
	for range h.runs {
		for _, s := range sides {
			t.whole = s == freshet
			r, err := h.measure(ctx, q.Name, s, t)
			if err != nil {
				return err
			}
			runs[s] = append(runs[s], r)
			if err := agree([]run{runs[freshet][0], r}); err != nil {
				return err
			}
		}
	}
	say("  every run gave the same %d rows", runs[freshet][0].output.Total)
	h.results.Nexmark[q.Name] = queryResult{median(runs[freshet]), median(runs[flinkRocksDB]), median(runs[flinkHeap])}
	return nil
}

func nexmarkInputs(q nexmark.Query, rounds int64) []input {
	if !q.Sellers {
		return []input{events("bids", rounds*nexmark.BidsPerRound, nexmark.Generator.Bid, func(b nexmark.Bid) int64 { return b.Auction })}
	}
	rounds *= sellersFactor
	return []input{
		events("people", rounds, nexmark.Generator.Person, func(p nexmark.Person) int64 { return p.ID }),
		events("auctions", rounds*nexmark.AuctionsPerRound, nexmark.Generator.Auction, func(a nexmark.Auction) int64 { return a.ID }),
	}
}

func events[E any](kind string, n int64, event func(nexmark.Generator, int64) E, key func(E) int64) input {
	text := serde.JSON[E]()
	return generate("nexmark-"+kind, n, func(i int64, random *rand.Rand) ([]byte, []byte) {
		e := event(nexmark.Generator{Rand: random, Start: epoch.UnixMilli()}, i)
		value, _ := text.Append(nil, make([]byte, 0, 768), e) // Numbers and letters cannot fail.
		return binary.BigEndian.AppendUint64(nil, uint64(key(e))), value
	})
}

// row has the columns of all queries, so that neither their order nor the spelling of a number counts.
type row struct {
	ID, Auction, Bidder, DateTime, Num, Rank, StartTime, EndTime int64
	Price                                                        float64
	Name, City, State, Channel, URL, Extra                       string
}

var rowText, rowSeed = serde.JSON[row](), maphash.MakeSeed()

// rowDigest covers a query's rows, in any order. In a table, a record with a key replaces the last with that key.
type rowDigest struct {
	table bool
	last  map[string]uint64
	sum   fingerprint
}

func (d *rowDigest) add(r *kgo.Record) {
	keyed := d.table && r.Key != nil
	if old, found := d.last[string(r.Key)]; keyed && found {
		d.sum.Total--
		d.sum.Hash -= old
		delete(d.last, string(r.Key))
	}
	if keyed && r.Value == nil {
		return
	}
	hash := rand.Uint64() // What is no row agrees with nothing.
	if v, err := rowText.Decode(nil, r.Value); err == nil {
		hash = maphash.Comparable(rowSeed, v)
	}
	d.sum.Total++
	d.sum.Hash += hash
	if keyed {
		d.last[string(r.Key)] = hash
	}
}

func (d *rowDigest) fingerprint() fingerprint { return d.sum }

func (r *results) nexmarkTable() string {
	t := newTable("Query", "Work", "Records", "Per CPU-second", "Ratio", "Target", "Peak MB", "Runs", "Goal")
	product, count := 1.0, 0
	for _, q := range nexmark.Queries {
		f, disk, heap := r.Nexmark[q.Name].Freshet, r.Nexmark[q.Name].RocksDB, r.Nexmark[q.Name].Heap
		if f == nil || disk == nil || heap == nil {
			continue
		}
		factor := f.RecordsPerCPUSecond / max(disk.RecordsPerCPUSecond, heap.RecordsPerCPUSecond)
		product, count = product*factor, count+1
		t.row(q.Name, q.Work, short(f.Records), short(f.RecordsPerCPUSecond)+" / "+short(disk.RecordsPerCPUSecond)+" / "+short(heap.RecordsPerCPUSecond),
			fmt.Sprintf("**%.1fx**", factor), fmt.Sprint(queryTarget, "x"), fmt.Sprintf("%.0f / %.0f / %.0f", f.PeakMB, disk.PeakMB, heap.PeakMB),
			strconv.Itoa(f.Runs), verdict(goal{"ratio", factor >= queryTarget}))
	}
	if count == len(nexmark.Queries) {
		mean := math.Pow(product, 1/float64(count))
		t.row("All", "Geometric mean", "", "", fmt.Sprintf("**%.1fx**", mean), fmt.Sprint(meanTarget, "x"), "", "", verdict(goal{"ratio", mean >= meanTarget}))
	}
	return t.String()
}
