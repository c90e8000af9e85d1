package postgres

import (
	"cmp"
	"context"
	"io"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
)

// copy appends a batch's records.
func (t *table) copy(ctx context.Context, conn *pgconn.PgConn, e encoder, b batch) error {
	rows := &copyReader{batch: b, appendRow: e.appendTextRow, buffer: make([]byte, 0, min(256*b.size, copyChunk)+1024)}
	sql := "COPY " + t.name + " (" + strings.Join(t.quoted, ", ") + ") FROM STDIN"
	if e.fitsBinary() {
		sql, rows.appendRow, rows.unread = sql+" (FORMAT binary)", e.appendBinaryRow, []byte(binaryHeader)
	}
	_, err := conn.CopyFrom(ctx, rows, sql)
	return cmp.Or(rows.close(), classifyRows(err))
}

// copyChunk is how many bytes are encoded at a time.
const copyChunk = 60 << 10

// copyReader encodes a batch while the server takes in its earlier rows.
type copyReader struct {
	// pgx reads on a goroutine that can outlive a failed CopyFrom.
	mu             sync.Mutex
	batch          batch
	next           int
	appendRow      func(dst []byte, r record) ([]byte, error)
	buffer, unread []byte
	err            error
}

func (c *copyReader) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unread) == 0 {
		for c.buffer = c.buffer[:0]; c.err == nil && c.next < c.batch.size && len(c.buffer) < copyChunk; c.next++ {
			if r := c.batch.record(c.next); !r.nullValue {
				c.buffer, c.err = c.appendRow(c.buffer, r)
			}
		}
		if c.err != nil || len(c.buffer) == 0 {
			return 0, cmp.Or(c.err, io.EOF)
		}
		c.unread = c.buffer
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// close gives the batch back, and returns why a record could not be encoded.
func (c *copyReader) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.batch = batch{}
	return c.err
}
