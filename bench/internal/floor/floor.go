// Package floor does each workload for about the least that it can cost: on one thread, with whole
// batches over a bare socket, a parser for one struct, and state in a map. It has no group, commits,
// changelog or disk, and writes a table only once, at the end. So no engine can reach it, but its
// output is checked as theirs is.
package floor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
)

// WordsSuffix makes, from the output's name, that of the topic through which wordcount sends its words.
const WordsSuffix = "-words"

// The windows, in milliseconds.
const span, advance = 10_000, 2000

// Run carries out a job, with the marks of package app.
func Run(job app.Job) error {
	// Output is written while a fetch's response is still in use, so each has a connection.
	var brokers [2]broker
	for i := range brokers {
		conn, err := net.Dial("tcp", job.Settings[config.BootstrapServers])
		if err != nil {
			return err
		}
		defer conn.Close()
		brokers[i].conn = conn
	}
	w := &work{Job: job, in: &brokers[0], out: &writer{broker: &brokers[1], topic: job.Output}}
	do := map[string]func() error{
		"copy": w.copy, "json": w.json, "wordcount": w.wordcount, "wordcount-combined": w.combined,
		"window": w.window, "session": w.session, "join": w.join, "count": w.count,
	}[job.Topology]
	if job.Mode == app.Restore {
		do = w.restore
	}
	if do == nil {
		return fmt.Errorf("no floor for %q", job.Topology)
	}
	app.Mark("first", 0)
	if err := errors.Join(do(), w.out.flush()); err != nil {
		return err
	}
	app.Mark("done", job.Records)
	if job.Mode == app.Restore {
		app.Mark("digest", w.digest())
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

type work struct {
	app.Job
	in         *broker
	out        *writer
	bid        bid
	key, value []byte
	// users has the counts of keys and restore, for each partition.
	users [partitions]map[user]int64
}

// user is a key of those workloads, which all have one length.
type user [len("user-100000000")]byte

func (w *work) copy() error { return w.in.read(w.Inputs, w.out.write) }

func (w *work) json() error {
	return w.in.read(w.Inputs, func(r record) {
		w.bid.parse(r.value)
		w.bid.numbers[price] = w.bid.numbers[price] * 908 / 1000
		w.writeBid(r)
	})
}

func (w *work) writeBid(r record) {
	w.value = w.bid.appendTo(w.value[:0])
	r.value = w.value
	w.out.write(r)
}

func (w *work) writeCount(key []byte, partition int32, n int64) {
	w.value = binary.BigEndian.AppendUint64(w.value[:0], uint64(n))
	w.out.write(record{key: key, value: w.value, partition: partition})
}

// rows is a map that makes a row when it is first asked for, and allocates nothing after that.
type rows[V any] map[string]*V

func (m rows[V]) at(key []byte) *V {
	v := m[string(key)]
	if v == nil {
		v = new(V)
		m[string(key)] = v
	}
	return v
}

// placer returns a function that gives a key's partition.
func placer() func(key []byte) int32 {
	partitioner, r := kgo.StickyKeyPartitioner(nil).ForTopic(""), new(kgo.Record)
	return func(key []byte) int32 {
		r.Key = key
		return int32(partitioner.Partition(r, partitions))
	}
}

func (w *work) readWords(f func(word []byte, time int64)) error {
	return w.in.read(w.Inputs, func(r record) {
		start := 0
		for i := 0; i <= len(r.value); i++ {
			if i < len(r.value) && !app.Separates(rune(r.value[i])) {
				r.value[i] |= 'a' - 'A' // which leaves a digit as it is
				continue
			}
			if i > start {
				f(r.value[start:i], r.time)
			}
			start = i + 1
		}
	})
}

func (w *work) writeWords(counts rows[int64]) {
	place := placer()
	for word, n := range counts {
		w.writeCount([]byte(word), place([]byte(word)), *n)
	}
}

func (w *work) wordcount() error {
	words, place, counts := &writer{broker: w.out.broker, topic: w.Output + WordsSuffix}, placer(), rows[int64]{}
	defer w.writeWords(counts)
	return errors.Join(
		w.readWords(func(word []byte, time int64) {
			words.write(record{key: word, value: word, time: time, partition: place(word)})
		}),
		words.flush(),
		w.in.read([]string{words.topic}, func(r record) { *counts.at(r.key)++ }))
}

func (w *work) combined() error {
	counts := rows[int64]{}
	defer w.writeWords(counts)
	return w.readWords(func(word []byte, _ int64) { *counts.at(word)++ })
}

// window counts each bid in one pane, and adds the panes up to windows at the end. Like session, it
// counts on each key's records being in order.
func (w *work) window() error {
	type auction struct {
		partition int32
		first     int64 // the start of the first pane
		panes     []int64
	}
	auctions := rows[auction]{}
	err := w.in.read(w.Inputs, func(r record) {
		w.bid.parse(r.value)
		a := auctions.at(r.key)
		if a.panes == nil {
			a.partition, a.first = r.partition, r.time-r.time%advance
		}
		pane := int(r.time-a.first) / advance
		for len(a.panes) <= pane {
			a.panes = append(a.panes, 0)
		}
		a.panes[pane]++
	})
	for key, a := range auctions {
		for from := 1 - span/advance; from < len(a.panes); from++ {
			var sum int64
			for _, n := range a.panes[max(from, 0):min(from+span/advance, len(a.panes))] {
				sum += n
			}
			if sum > 0 {
				w.writeCount(w.windowKey(key, a.first+int64(from)*advance), a.partition, sum)
			}
		}
	}
	return err
}

func (w *work) windowKey(key string, times ...int64) []byte {
	w.key = append(w.key[:0], key...)
	for _, t := range times {
		w.key = binary.BigEndian.AppendUint64(w.key, uint64(t))
	}
	return w.key
}

func (w *work) session() error {
	type session struct {
		partition         int32
		start, end, count int64
	}
	latest := rows[session]{}
	finish := func(key string, s *session) { w.writeCount(w.windowKey(key, s.end, s.start), s.partition, s.count) }
	err := w.in.read(w.Inputs, func(r record) {
		w.bid.parse(r.value)
		s := latest.at(r.key)
		if r.time-s.end > span {
			if s.count > 0 {
				finish(string(r.key), s)
			}
			*s = session{partition: r.partition, start: r.time}
		}
		s.end = r.time
		s.count++
	})
	for key, s := range latest {
		finish(key, s)
	}
	return err
}

// join keeps a bid only until its one match comes.
func (w *work) join() error {
	var waiting [2]map[string][]byte
	for side := range waiting {
		waiting[side] = map[string][]byte{}
	}
	return w.in.read(w.Inputs, func(r record) {
		match, found := waiting[1-r.input][string(r.key)]
		if !found {
			waiting[r.input][string(r.key)] = bytes.Clone(r.value)
			return
		}
		delete(waiting[1-r.input], string(r.key))
		var sides [2][]byte
		var right bid
		sides[r.input], sides[1-r.input] = r.value, match
		w.bid.parse(sides[0])
		right.parse(sides[1])
		w.bid.numbers[price] = max(w.bid.numbers[price], right.numbers[price])
		w.writeBid(r)
	})
}

func (w *work) readUsers(topics []string, f func(counts map[user]int64, r record)) error {
	for p := range w.users {
		w.users[p] = map[user]int64{}
	}
	return w.in.read(topics, func(r record) { f(w.users[r.partition], r) })
}

func (w *work) count() error {
	err := w.readUsers(w.Inputs, func(counts map[user]int64, r record) { counts[user(r.key)]++ })
	for p, counts := range w.users {
		for key, n := range counts {
			w.key = append(w.key[:0], key[:]...)
			w.writeCount(w.key, int32(p), n)
		}
	}
	return err
}

func (w *work) restore() error {
	changelog := w.Settings[config.ApplicationID] + "-" + app.Store + "-changelog"
	return w.readUsers([]string{changelog}, func(counts map[user]int64, r record) {
		counts[user(r.key)] = int64(binary.BigEndian.Uint64(r.value))
	})
}

// digest is that of package app.
func (w *work) digest() (sum int64) {
	for _, counts := range w.users {
		for key, n := range counts {
			sum += int64(crc32.ChecksumIEEE(key[:])) * n
		}
	}
	return sum
}
