package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/producer"
)

// load is what each level is given.
type load struct {
	topic                 string
	records, probes, size int
	watched               *watched
}

type result struct {
	elapsed      time.Duration // of the records, to the end of the flush
	p50, p99     time.Duration // of the probes
	sent, stored int64         // by the producer's meters, and by the topic's end offsets
}

// run measures latency apart from throughput, since under full load it is only time in the buffer.
func (l load) run(ctx context.Context, env *cli.Env, acks string) (r result, err error) {
	cfg, err := config.NewProducer(append(env.Sources(), config.Map{config.Acks: acks})...)
	if err != nil {
		return r, err
	}
	p, err := producer.New(cfg, producer.Logger(env.Logger))
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	l.watched.Store(p)
	count, err := newCounter(ctx, env, l.topic)
	if err != nil {
		return r, err
	}
	defer count.close()

	record := producer.Record{Topic: l.topic, Value: make([]byte, l.size)}
	_, _ = rand.Read(record.Value)

	latencies := make([]time.Duration, l.probes)
	for i := range latencies {
		start := time.Now()
		if _, err := p.SendSync(ctx, record); err != nil {
			return r, err
		}
		latencies[i] = time.Since(start)
	}
	slices.Sort(latencies)
	r.p50, r.p99 = latencies[l.probes/2], latencies[l.probes*99/100]

	start := time.Now()
	for range l.records {
		if err := errors.Join(ctx.Err(), p.Send(ctx, record, nil)); err != nil {
			return r, err
		}
	}
	if err := p.Flush(ctx); err != nil {
		return r, err
	}
	r.elapsed = time.Since(start)

	all := int64(l.probes + l.records)
	r.stored, err = count.await(ctx, all)
	// The meters may trail the flush by a moment.
	for began := time.Now(); p.Metrics()[0].Messages.Count < all && time.Since(began) < settle; {
		time.Sleep(time.Millisecond)
	}
	r.sent = p.Metrics()[0].Messages.Count
	return r, err
}
