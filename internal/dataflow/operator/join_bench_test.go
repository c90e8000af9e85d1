package operator_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/state"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type joinBid struct {
	Auction, Bidder, Price, At int64
	Channel, URL, Extra        string
}

// joinBids is a chunk of bids with unique keys, 2,500 a second: one of four partitions' share.
type joinBids struct {
	next, end, lag int64
	value, keys    []byte
}

func (c *joinBids) Next(r *record.Record) (bool, error) {
	if c.next == c.end {
		return false, nil
	}
	if len(c.keys) < 8 {
		c.keys = make([]byte, 1<<16)
	}
	key, _ := serde.Int64().Append(nil, c.keys[:0], c.next*0x1e3779b97f4a7c15)
	*r = record.Record{Key: key[:8:8], Value: c.value, Time: c.next*2/5 + c.lag, Offset: c.next}
	c.keys, c.next = c.keys[8:], c.next+1
	return true, nil
}
func (c *joinBids) End() int64 { return c.end }
func (c *joinBids) Release()   {}

// BenchmarkStreamJoin gives the cost of one input record, on disk, with everything but the network.
func BenchmarkStreamJoin(b *testing.B) {
	for _, lag := range []time.Duration{0, 5 * time.Second} {
		b.Run(fmt.Sprint("lag=", lag), func(b *testing.B) {
			topic := func(name string) serde.Topic[int64, joinBid] {
				return serde.NewTopic(name, serde.Int64(), serde.JSON[joinBid]())
			}
			builder := streams.NewBuilder()
			streams.JoinStreams(streams.From(builder, topic("l")), streams.From(builder, topic("r")), "j", streams.JoinWindow{Before: 10 * time.Second, After: 10 * time.Second},
				func(_ int64, l, r joinBid) (joinBid, error) { l.Price += r.Price; return l, nil }).To(topic("out"))
			topology, err := builder.Build()
			require.NoError(b, err)
			g := bridge.Graph(topology)
			plan, err := g.Plan("app", map[string]int32{"l": 1, "r": 1})
			require.NoError(b, err)
			db, err := state.Open(b.TempDir(), state.Options{MemoryBytes: 64 << 20, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(b, err)
			defer db.Close()
			results := 0
			env := task.Env{
				Settings: task.Settings{CacheBytes: 16 << 20, MaxRecordBytes: 1 << 20}, Context: b.Context(), Stores: map[string]*state.Partition{},
				Send: func(out []record.Outgoing) error { results += len(out); return nil },
			}
			for _, spec := range g.Subs[0].Stores {
				env.Stores[spec.Name], err = db.Partition(state.ID{Store: spec.Name}, false)
				require.NoError(b, err)
				env.Stores[spec.Name].SetLogged(true)
			}
			t, err := plan.NewTask(g.Subs[0], env, nil, 0)
			require.NoError(b, err)
			value, _ := serde.JSON[joinBid]().Append(new(serde.Context), nil, joinBid{1001, 2002, 35000, 1735689600000, "channel-7", "https://example.com/item?id=1234567", strings.Repeat("x", 50)})
			each := int64(b.N+1) / 2
			for i, in := range t.Inputs() {
				in.Offer(&joinBids{end: each, lag: int64(i) * lag.Milliseconds(), value: value}, each, each)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for !t.CaughtUp() {
				_, err := t.Step(0, 30_000)
				require.NoError(b, err)
				require.NoError(b, t.Flush())
				for _, p := range env.Stores {
					require.NoError(b, db.Commit(p.Seal()))
				}
			}
			b.StopTimer()
			require.EqualValues(b, each, results)
		})
	}
}
