package savepoint

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
	"github.com/freshet-go/freshet/internal/runtime/rescale"
	"github.com/freshet-go/freshet/internal/storage/state"
)

func (r *Restore) writeRecords() (err error) {
	c, options := r.cluster, produce.Options{ClientID: r.cluster.ClientID}
	for _, t := range r.Savepoint.Topics { // The tool may not have been given the app's own limit.
		limit, _ := strconv.ParseInt(t.Configs["max.message.bytes"], 10, 32)
		options.LargestBatch = max(options.LargestBatch, limit)
	}
	producer, err := produce.New(c.Config.Producer(), c.Env, options)
	if err != nil {
		return err
	}
	defer producer.Close()
	var room scratch
	defer func() { err = errors.Join(err, room.close()) }()
	outer := r.ctx
	defer func() { r.ctx = outer }()
	group, ctx := errgroup.WithContext(outer)
	group.SetLimit(workers)
	r.ctx = ctx
	r.begin("restoring")
	write := func(topic string, part rescale.Copy) {
		group.Go(func() error {
			s := sender{ctx: ctx, producer: producer, topic: topic}
			if err := part(s.add); err != nil {
				return err
			}
			return s.send()
		})
	}
	for _, t := range r.made() {
		for _, part := range r.Plan.Copies(t, room.open) {
			write(t.Name, part)
		}
	}
	for _, in := range r.Inputs {
		if in.Skipped {
			write(in.Topic, r.waitingIn(in))
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(producer.Flush(outer), producer.Err())
}

// waitingIn copies the records that the app had written to one of its inputs, and not yet read.
func (r *Restore) waitingIn(in Input) rescale.Copy {
	return func(emit rescale.Emit) (err error) {
		before := int32(len(r.Savepoint.Topic(in.Topic).Partitions))
		for p := int32(0); p < before && err == nil; p++ {
			to := p
			if before != in.Partitions {
				to = record.AnyPartition
			}
			err = r.read(at(in.Topic, p), func(rec *record.Record) error { return emit(to, rec) })
		}
		return err
	}
}

// sender hands one topic's records to the producer, some at a time.
type sender struct {
	ctx      context.Context
	producer *produce.Producer
	topic    string
	records  []record.Outgoing
	bytes    int
}

func (s *sender) add(partition int32, r *record.Record) error {
	const sendRecords, sendBytes = 512, 128 << 10
	s.records = append(s.records, record.Outgoing{TopicPartition: at(s.topic, partition), Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Time})
	if s.bytes += len(r.Key) + len(r.Value) + record.HeaderBytes(r.Headers); len(s.records) < sendRecords && s.bytes < sendBytes {
		return nil
	}
	return s.send()
}

func (s *sender) send() error {
	err := s.producer.Err()
	if err == nil {
		err = s.producer.Send(s.ctx, s.records, nil)
	}
	s.records, s.bytes = s.records[:0], 0
	return err
}

// scratch is local state in a temporary directory, made on first use.
type scratch struct {
	once sync.Once
	dir  string
	db   *state.DB
	err  error
}

func (s *scratch) open() (*state.DB, error) {
	s.once.Do(func() {
		if s.dir, s.err = os.MkdirTemp("", "freshet-restore-"); s.err == nil {
			s.db, s.err = state.Open(s.dir, state.Options{MemoryBytes: 32 << 20})
		}
	})
	return s.db, s.err
}

func (s *scratch) close() (err error) {
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}
