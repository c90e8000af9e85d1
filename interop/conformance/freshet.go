package main

import (
	"errors"
	"os"
	"time"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

const applicationID = "app"

// runFreshet runs a case as Java's driver does: on one partition, with no cache and a commit after
// each record. The error is the harness's own; a record's failure is part of the result.
func runFreshet(t topology, c testCase, disk bool) (r result, err error) {
	b := streams.NewBuilder()
	t.build(kit{b, c.Params})
	built, err := b.Build()
	if err != nil {
		return r, err
	}
	opts := []testutil.Option{
		testutil.Partitions(1),
		testutil.Settings(config.Map{"application.id": applicationID, "processing.guarantee": config.AtLeastOnce, "statestore.cache.max.bytes": 0}),
	}
	if disk {
		var dir string
		if dir, err = scratchDir(); err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		opts = append(opts, testutil.StateDir(dir))
	}
	d, err := testutil.NewDriver(built, opts...)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()

	readers := map[string]*testutil.OutputTopic[text, text]{}
	for _, name := range writtenTopics(built) {
		readers[name] = testutil.Output(d, nullable(name))
	}
	r.Topics = map[string][]output{}
	for step, in := range c.Inputs {
		if err := send(d, in); err != nil {
			r.Failure = &failure{step, err.Error()}
			break
		}
		for name, reader := range readers {
			records, err := reader.Read()
			if err != nil {
				return r, err
			}
			for _, record := range records {
				r.Topics[name] = append(r.Topics[name], outputOf(step, record.Record))
			}
		}
	}
	return r, nil
}

// writtenTopics lists every topic that a topology could write.
func writtenTopics(t *streams.Topology) []string {
	var topics []string
	for _, n := range bridge.Graph(t).Nodes {
		switch {
		case n.Sink == nil:
		case n.Sink.Internal != nil:
			topics = append(topics, n.Sink.Internal.Name(applicationID))
		case n.Sink.Topic != "":
			topics = append(topics, n.Sink.Topic)
		default: // RouteBy
			topics = append(topics, "out", "out-2")
		}
		for _, spec := range n.Stores {
			if !spec.NoChangelog {
				topics = append(topics, spec.Changelog(applicationID))
			}
		}
	}
	return topics
}

func send(d *testutil.Driver, in input) error {
	if in.Pause > 0 {
		if err := d.Advance(millis(in.Pause)); err != nil {
			return err
		}
	}
	r := streams.Record[text, text]{Key: textOf(in.Key), Value: textOf(in.Value), Time: time.UnixMilli(in.Time)}
	for _, h := range in.Headers {
		r.Headers = append(r.Headers, serde.Header{Key: h.Key, Value: bytesOf(h.Value)})
	}
	return testutil.Input(d, nullable(in.Topic)).SendRecord(r)
}

func textOf(s *string) text {
	if s == nil {
		return null
	}
	return some(*s)
}

func outputOf(step int, r streams.Record[text, text]) output {
	out := output{Step: step, Time: r.Time.UnixMilli()}
	if !r.NullKey {
		out.Key = bytesOf(&r.Key.Value)
	}
	if !r.NullValue {
		out.Value = bytesOf(&r.Value.Value)
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, rawHeader{h.Key, h.Value})
	}
	return out
}
