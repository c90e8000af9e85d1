package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

type (
	record    = streams.Record[string, int64]
	processor = streams.Processor[string, int64]
)

func (s site) gate(in stream) stream {
	return streams.Process(in, s.name, func(_ *streams.Task, forward func(record)) (processor, error) {
		return func(r record) error {
			if r.Time.UnixMilli() >= s.Cutoffs[r.Key] {
				forward(r)
			}
			return nil
		}, nil
	}, streams.KeyUnchanged())
}

// timer is a hand-made window. A timer that fires too early splits a sum in two.
func (s site) timer() part {
	store := streams.NewStore(s.name+"-sums", serde.String(), serde.Int64())
	start := func(task *streams.Task, forward func(record)) (processor, error) {
		sums, err := store.Open(task)
		task.EveryStreamTime(ms(s.Span), func(now time.Time) error { return s.emitDue(sums, now.UnixMilli(), forward) })
		return func(r record) error {
			if r.NullKey {
				return nil
			}
			name, _ := s.Period(r.Key, r.Time.UnixMilli())
			sum, _, err := sums.Get(name)
			return errors.Join(err, sums.Put(name, sum+r.Value))
		}, err
	}
	return part{stream: streams.Process(s.in[0].stream, s.name, start, streams.UseStore(store)), store: &store}
}

func (s site) emitDue(sums *streams.State[string, int64], now int64, forward func(record)) error {
	for sum, err := range sums.All() {
		if err != nil {
			return err
		}
		end, err := strconv.ParseInt(sum.Key[strings.LastIndex(sum.Key, "-")+1:], 10, 64)
		if err == nil && end+s.Grace <= now {
			forward(record{Key: sum.Key, Value: sum.Value, Headers: headers(model.Emitted)})
			err = sums.Delete(sum.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keyTimer is a hand-made session. A timer that fires out of turn gives another fold.
func (s site) keyTimer(in stream) stream {
	store, timers := streams.NewStore(s.name+"-folds", serde.String(), serde.Int64()), streams.NewTimers(s.name+"-timers", serde.String())
	start := func(task *streams.Task, forward func(record)) (processor, error) {
		folds, err := store.Open(task)
		if err != nil {
			return nil, err
		}
		schedule, err := timers.Open(task, func(key string, at time.Time) error {
			fold, _, err := folds.Get(key)
			forward(s.result(key, fold, at))
			return errors.Join(err, folds.Delete(key))
		})
		return func(r record) error {
			if r.NullKey {
				return nil
			}
			fold, _, err := folds.Get(r.Key)
			if err = errors.Join(err, folds.Put(r.Key, s.Pair(fold, r.Value))); !s.Keeps(r.Key, r.Value) {
				return errors.Join(err, schedule.Cancel(r.Key))
			}
			return errors.Join(err, schedule.Set(r.Key, r.Time.Add(ms(s.Span))))
		}, err
	}
	return streams.Process(in, s.name, start, streams.UseStore(store), streams.UseTimers(timers), streams.Grace(ms(s.Grace)), s.tieBreak(), streams.KeyUnchanged())
}
