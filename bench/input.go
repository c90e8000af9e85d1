package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/app"
)

const (
	defaultPartitions = 4
	bidsPerSecond     = 10_000
	liveAuctions      = 1000
	// A new auction opens after this many bids, so each is live for 20 s.
	bidsPerAuction = 200
)

// epoch is when event time starts. It is recent, so that no topic's retention applies.
var epoch = time.Now().Truncate(time.Hour).Add(-time.Hour)

// input is a topic's contents, the same on every run.
type input struct {
	name       string
	partitions int32
	// length is the number of records, and units what is counted: the same, or words.
	length, units int64
	records       iter.Seq[*kgo.Record]
}

func generate(kind string, n int64, next func(i int64, random *rand.Rand) (key, value []byte)) input {
	return input{fmt.Sprintf("bench-%s-%d", kind, n), defaultPartitions, n, n, func(yield func(*kgo.Record) bool) {
		random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(kind))), 1))
		for i := range n {
			key, value := next(i, random)
			if !yield(&kgo.Record{Key: key, Value: value, Timestamp: timeOf(i)}) {
				return
			}
		}
	}}
}

func timeOf(i int64) time.Time { return epoch.Add(time.Duration(i) * (time.Second / bidsPerSecond)) }

func (in input) over(partitions int32) input {
	in.name, in.partitions = fmt.Sprintf("%s-over-%d", in.name, partitions), partitions
	return in
}

// earlier returns the same records, dated that much earlier.
func (in input) earlier(by time.Duration) input {
	records := in.records
	in.name, in.records = fmt.Sprintf("%s-%s-earlier", in.name, by), func(yield func(*kgo.Record) bool) {
		for r := range records {
			if r.Timestamp = r.Timestamp.Add(-by); !yield(r) {
				return
			}
		}
	}
	return in
}

func userKey(user int64) []byte {
	return strconv.AppendInt(append(make([]byte, 0, 16), "user-"...), 100_000_000+user, 10)
}

// raw has values of a given size that start with their serial number, under random keys.
func raw(n, keys int64, size int) input {
	return generate(fmt.Sprintf("raw-%d-%d", size, keys), n, func(i int64, random *rand.Rand) ([]byte, []byte) {
		value := binary.BigEndian.AppendUint64(make([]byte, 0, size+8), uint64(i))
		for len(value) < size {
			value = binary.BigEndian.AppendUint64(value, random.Uint64())
		}
		return userKey(random.Int64N(keys)), value[:size]
	})
}

// distinct has a key of its own for each record, in no order.
func distinct(n int64) input {
	const prime = 1_000_000_007
	return generate("distinct", n, func(i int64, _ *rand.Rand) ([]byte, []byte) {
		return userKey(i * 618_033_989 % prime), binary.BigEndian.AppendUint64(nil, uint64(i))
	})
}

// changelog is what counting random keys logs if no update is merged with another.
func changelog(n int64) input {
	var counts []uint8
	return generate("changelog", n, func(i int64, random *rand.Rand) ([]byte, []byte) {
		if i == 0 {
			counts = make([]uint8, n)
		}
		user := random.Int64N(n)
		counts[user]++
		return userKey(user), binary.BigEndian.AppendUint64(nil, uint64(counts[user]))
	})
}

// bids are keyed by auction.
func bids(n int64) input {
	return generate("bids", n, func(i int64, random *rand.Rand) ([]byte, []byte) {
		auction, value := bid(i, random)
		return strconv.AppendInt(nil, auction, 10), value
	})
}

// pairedBids are keyed by their serial number, so that each has one match on the other side.
func pairedBids(side string, n int64) input {
	return generate(side, n, func(i int64, random *rand.Rand) ([]byte, []byte) {
		_, value := bid(i, random)
		return strconv.AppendInt(nil, i, 10), value
	})
}

func bid(i int64, random *rand.Rand) (auction int64, value []byte) {
	auction = 100_000 + i/bidsPerAuction + random.Int64N(liveAuctions)
	channel := [...]string{"Google", "Facebook", "Baidu", "Apple"}[random.IntN(4)]
	return auction, fmt.Appendf(make([]byte, 0, 224),
		`{"id":%d,"auction":%d,"bidder":%d,"price":%d,"time":%d,"channel":"%s","url":"https://auctions.example.com/catalogue/lots/%d/offers/new?session=%016x"}`,
		i, auction, random.IntN(1_000_000), 100+random.IntN(1_000_000), timeOf(i).UnixMilli(), channel, auction, random.Uint64())
}

// book is the lines of Newton's Opticks, which comes with Go, so many times over.
func book(times int64) (input, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return input{}, fmt.Errorf("go env GOROOT: %w", err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	if err != nil {
		return input{}, err
	}
	lines := bytes.Split(text, []byte("\n"))
	in := generate("lines", times*int64(len(lines)), func(i int64, _ *rand.Rand) ([]byte, []byte) {
		return nil, lines[i%int64(len(lines))]
	})
	in.units = times * int64(len(bytes.FieldsFunc(text, app.Separates)))
	return in, nil
}

// load fills a topic with the input, unless it holds it already.
func (h *harness) load(ctx context.Context, topic string, in input, cleanup string) error {
	h.loaded[topic] = true
	if ends, err := h.ends(ctx, topic); err == nil {
		var n int64
		for _, end := range ends {
			n += end
		}
		if n == in.length {
			return nil
		}
		return fmt.Errorf("topic %s has %d records rather than %d: run again without -keep, which deletes it", topic, n, in.length)
	}
	say("  loading %s", topic)
	if err := h.create(ctx, topic, in.partitions, cleanup); err != nil {
		return err
	}
	client, err := h.producer(topic, kgo.ProducerBatchMaxBytes(batchBytes), kgo.ProducerLinger(time.Second),
		kgo.MaxBufferedRecords(20_000*int(in.partitions)))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	settled := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
	}
	for r := range in.records {
		if client.Produce(ctx, r, settled); ctx.Err() != nil {
			break
		}
	}
	if client.Flush(ctx) != nil || ctx.Err() != nil {
		return fmt.Errorf("loading %s: %w", topic, context.Cause(ctx))
	}
	return nil
}

// producer places keys as Java does, and spreads null keys evenly.
func (h *harness) producer(topic string, opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(h.broker), kgo.DefaultProduceTopic(topic), kgo.MetadataMinAge(10*time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))...)
}
