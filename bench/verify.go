package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/bench/internal/app"
)

// fingerprint is equal for outputs that agree.
type fingerprint struct {
	// Total is the number of records, or the sum of a table's counts.
	Total int64
	Hash  uint64
}

// digester takes a topic's records, in order within each partition.
type digester interface {
	add(*kgo.Record)
	fingerprint() fingerprint
}

// mix hashes two numbers into one, in a way that depends on their order.
func mix(a, b uint64) uint64 {
	var both [16]byte
	binary.BigEndian.PutUint64(both[:], a)
	binary.BigEndian.PutUint64(both[8:], b)
	return xxhash.Sum64(both[:])
}

func placeOf(r *kgo.Record) uint64 { return mix(xxhash.Sum64(r.Key), uint64(r.Partition)) }

// streamDigest covers each record's key, value, partition and time, in any order.
type streamDigest struct{ sum fingerprint }

func (d *streamDigest) add(r *kgo.Record) {
	d.sum.Total++
	d.sum.Hash += mix(placeOf(r), mix(xxhash.Sum64(r.Value), uint64(r.Timestamp.UnixMilli())))
}

func (d *streamDigest) fingerprint() fingerprint { return d.sum }

// tableDigest covers each key's partition and last count. The updates before that depend on when
// caches were flushed.
type tableDigest map[uint64]int64

func (d tableDigest) add(r *kgo.Record) {
	if len(r.Value) == 8 {
		d[placeOf(r)] = int64(binary.BigEndian.Uint64(r.Value))
	} else {
		delete(d, placeOf(r))
	}
}

func (d tableDigest) fingerprint() (f fingerprint) {
	for place, count := range d {
		f.Total += count
		f.Hash += mix(place, uint64(count))
	}
	return f
}

// keyOrder finds raw records that come after a later one of their key.
type keyOrder struct {
	last      map[string]int64
	overtaken int
}

func (o *keyOrder) add(r *kgo.Record) {
	serial := app.Serial(r.Value)
	if last, seen := o.last[string(r.Key)]; seen && serial <= last {
		o.overtaken++
	}
	o.last[string(r.Key)] = serial
}

func (h *harness) checkOutput(ctx context.Context, job app.Job, t trial) (fingerprint, error) {
	var d digester = new(streamDigest)
	if t.digester != nil {
		d = t.digester()
	} else if t.table {
		d = tableDigest{}
	}
	order := keyOrder{last: map[string]int64{}}
	err := h.read(ctx, job.Output, func(r *kgo.Record) {
		if d.add(r); t.ordered {
			order.add(r)
		}
	})
	got, want := d.fingerprint(), int64(float64(job.Records)*t.yield)
	switch {
	case err != nil:
	case t.digester != nil:
		if got.Total == 0 {
			err = errors.New("there is no output")
		}
	case got.Total > want || (got.Total < want && !t.lossy):
		err = fmt.Errorf("the output adds up to %d rather than %d", got.Total, want)
	case order.overtaken > 0:
		err = fmt.Errorf("%d records are out of their key's order", order.overtaken)
	}
	return got, err
}

// checkRestored compares the app's digest of its store with the changelog's. Each of its records
// adds one to a count, so that is the sum of the records' keys' checksums.
func checkRestored(p *process, log input) (fingerprint, error) {
	got, err := p.await("digest")
	if err != nil {
		return fingerprint{}, err
	}
	var want int64
	for r := range log.records {
		want += int64(crc32.ChecksumIEEE(r.Key))
	}
	if got.number != want {
		return fingerprint{}, fmt.Errorf("the restored store's digest is %d, but its changelog's is %d", got.number, want)
	}
	return fingerprint{log.length, uint64(want)}, p.stop()
}
