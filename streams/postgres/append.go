package postgres

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// copy appends a batch's records.
func (t *table) copy(ctx context.Context, conn *pgconn.PgConn, e encoder, b batch) error {
	rows, err := t.copyText(e, b)
	if err != nil {
		return err
	}
	_, err = conn.CopyFrom(ctx, bytes.NewReader(rows), "COPY "+t.name+" ("+strings.Join(t.quoted, ", ")+") FROM STDIN")
	return classifyRows(err)
}

// escapes has the letter that follows a backslash for each byte that would end a column or a row.
var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// sampleRows are enough to guess a batch's size from.
const sampleRows = 16

// copyText gives a batch in the text format of COPY.
func (t *table) copyText(e encoder, b batch) (rows []byte, _ error) {
	buffer := make([]byte, 0, 256)
	for n := range b.size {
		if n == sampleRows {
			rows = slices.Grow(rows, min(len(rows), 4<<10)/(sampleRows-2)*b.size)
		}
		r := b.record(n)
		if r.nullValue {
			continue
		}
		for i := range t.columns {
			text, err := t.appendText(buffer[:0], e, i, r)
			if err != nil {
				return nil, err
			} else if text == nil {
				rows = append(rows, `\N`...)
			} else {
				buffer = text
			}
			from := 0
			for at, c := range text {
				if escapes[c] != 0 {
					rows, from = append(append(rows, text[from:at]...), '\\', escapes[c]), at+1
				}
			}
			rows = append(append(rows, text[from:]...), '\t')
		}
		rows[len(rows)-1] = '\n'
	}
	return rows, nil
}
