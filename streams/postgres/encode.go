package postgres

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/freshet-go/freshet/internal/base/codec"
)

// encoder writes a table's columns, in the types that they have for one batch.
type encoder struct {
	types   *pgtype.Map
	columns []column
	oids    []uint32 // by column
}

// check fails for a column that no value of its Go type fits. That is no fault of a record.
func (e encoder) check(i int) error {
	c := &e.columns[i]
	if c.isString() || c.isInt() || c.goType.Kind() == reflect.Interface ||
		e.types.PlanEncode(e.oids[i], pgtype.TextFormatCode, reflect.Zero(c.goType).Interface()) != nil {
		return nil
	}
	sqlType := fmt.Sprint("number ", e.oids[i])
	if t, known := e.types.TypeForOID(e.oids[i]); known {
		sqlType = t.Name
	}
	return fmt.Errorf("the column %q has the type %s, which pgx cannot make of a %s: change one of them", c.name, sqlType, c.goType)
}

// appendText adds the text of a record's column to dst, which must not be nil. It returns nil for NULL.
// The server reads text for every type.
func (e encoder) appendText(dst []byte, i int, r record) ([]byte, error) {
	c := &e.columns[i]
	switch v := c.of(r); {
	case !v.IsValid():
		return nil, nil
	case c.isString():
		return append(dst, v.String()...), nil
	case c.isInt():
		return strconv.AppendInt(dst, v.Int(), 10), nil
	default:
		return e.appendByPgx(dst, i, pgtype.TextFormatCode, v.Interface())
	}
}

func (e encoder) appendByPgx(dst []byte, i int, format int16, v any) (_ []byte, err error) {
	defer func() {
		if err != nil {
			err = refused(fmt.Errorf("column %q: %w", e.columns[i].name, err))
		}
	}()
	defer codec.Recover(&err) // A type can have methods that encode it.
	return e.types.Encode(e.oids[i], format, v, dst)
}

// escapes has the letter that follows a backslash for each byte that would end a column or a row.
var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

// appendTextRow adds a row in the text format of COPY.
func (e encoder) appendTextRow(dst []byte, r record) ([]byte, error) {
	for i := range e.columns {
		longer, err := e.appendText(dst, i, r)
		switch {
		case err != nil:
			return nil, err
		case longer == nil:
			dst = append(dst, '\\', 'N', '\t')
		default:
			dst = append(escape(longer, len(dst)), '\t')
		}
	}
	dst[len(dst)-1] = '\n'
	return dst, nil
}

// escape does so to the end of text, in place.
func escape(text []byte, from int) []byte {
	extra := 0
	for _, c := range text[from:] {
		extra += int(min(escapes[c], 1))
	}
	last := len(text) - 1
	for text = append(text, make([]byte, extra)...); extra > 0; last-- {
		c := text[last]
		if text[last+extra] = c; escapes[c] != 0 {
			text[last+extra-1], text[last+extra] = '\\', escapes[c]
			extra--
		}
	}
	return text
}

// binaryHeader is the signature of COPY's binary format, with no flags and no extension.
const binaryHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// fitsBinary reports whether each column has its Go type's own SQL type. The binary format, which is less
// work for both sides, then stores what text would.
func (e encoder) fitsBinary() bool {
	for i, c := range e.columns {
		var fits bool
		switch e.oids[i] {
		case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID:
			fits = c.isInt()
		case pgtype.TextOID, pgtype.VarcharOID:
			fits = c.isString()
		case pgtype.BoolOID:
			fits = c.plain == reflect.Bool
		case pgtype.Float8OID:
			fits = c.plain == reflect.Float64
		case pgtype.TimestamptzOID:
			fits = c.goType == reflect.TypeFor[time.Time]()
		}
		if !fits {
			return false
		}
	}
	return true
}

// appendBinaryRow adds a row in the binary format of COPY: the count of its columns, and each after its length.
func (e encoder) appendBinaryRow(dst []byte, r record) (_ []byte, err error) {
	be := binary.BigEndian
	dst = be.AppendUint16(dst, uint16(len(e.columns)))
	for i := range e.columns {
		c := &e.columns[i]
		switch v := c.of(r); {
		case !v.IsValid():
			dst = be.AppendUint32(dst, math.MaxUint32)
		case c.isString():
			dst = append(be.AppendUint32(dst, uint32(v.Len())), v.String()...)
		case e.oids[i] == pgtype.Int8OID:
			dst = be.AppendUint64(be.AppendUint32(dst, 8), uint64(v.Int()))
		default:
			start := len(dst) + 4
			if dst, err = e.appendByPgx(be.AppendUint32(dst, 0), i, pgtype.BinaryFormatCode, v.Interface()); err != nil {
				return nil, err
			}
			be.PutUint32(dst[start-4:], uint32(len(dst)-start))
		}
	}
	return dst, nil
}
