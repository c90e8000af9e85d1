package debezium

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/serde"
)

// Change is one of Debezium's events, for a table whose rows are of the type R.
type Change[R any] struct {
	Op Op `json:"op" avro:"op"`
	// Before is the row that an update or delete found, or nil. From PostgreSQL it has at most the key's
	// columns, unless the table has REPLICA IDENTITY FULL.
	Before *R `json:"before" avro:"before"`
	// After is the new row. It is nil for a delete or a truncate.
	After  *R     `json:"after" avro:"after"`
	Source Source `json:"source" avro:"source"`
}

// Time is when the database made the change, or when the snapshot was taken.
func (c Change[R]) Time() time.Time { return time.UnixMilli(c.Source.Millis) }

// Op is the kind of a change.
type Op string

// The kinds. A change of a row's key comes as a delete and a create.
const (
	Create   Op = "c"
	Update   Op = "u"
	Delete   Op = "d"
	Read     Op = "r" // a row of a snapshot
	Truncate Op = "t"
)

// Source says when and where the database logged a change. Each connector fills in its own position.
type Source struct {
	// Millis is the time since 1970.
	Millis int64 `json:"ts_ms" avro:"ts_ms"`
	// LSN is PostgreSQL's position.
	LSN int64 `json:"lsn,omitempty" avro:"lsn"`
	// File and Pos are that of MySQL and MariaDB.
	File string `json:"file,omitempty" avro:"file"`
	Pos  int64  `json:"pos,omitempty" avro:"pos"`
	// SCN is Oracle's.
	SCN string `json:"scn,omitempty" avro:"scn"`
}

// sequence is the position as one number, or 0.
func (s Source) sequence() int64 {
	if s.File != "" {
		number, _ := strconv.ParseUint(s.File[strings.LastIndexByte(s.File, '.')+1:], 10, 23)
		return int64(number)<<40 | s.Pos
	} else if s.SCN != "" {
		number, _ := strconv.ParseInt(s.SCN, 10, 64)
		return number
	}
	return s.LSN
}

func (op Op) check(hasRow bool) error {
	switch op {
	case Create, Update, Read:
		if !hasRow {
			return fmt.Errorf(`the change has the op %q, but no row in "after"`, op)
		}
	case Delete, Truncate:
	case "":
		return errors.New(`not a Debezium change event, as it has no "op": read a table's topic, and remove transforms such as ExtractNewRecordState from the connector`)
	default:
		return fmt.Errorf("the op %.20q is no change of a row: read a table's topic", op)
	}
	return nil
}

// checked refuses what would pass for a change and be wrong.
type checked[R any] struct {
	serde.Serde[Change[R]]
	text []reflect.StructField
}

// Unwrap is for the upgrade check.
func (s checked[R]) Unwrap() any { return s.Serde }

func (s checked[R]) Decode(c *serde.Context, data []byte) (Change[R], error) {
	change, err := s.Serde.Decode(c, data)
	if err == nil {
		err = check(change.Op, change.Source, reflect.ValueOf(change.After).Elem(), s.text)
	}
	return change, err
}

// unavailable stands for a large value that PostgreSQL has left out of its log, because it did not change.
const unavailable = "__debezium_unavailable_value"

func check(op Op, source Source, row reflect.Value, text []reflect.StructField) error {
	if err := op.check(row.IsValid()); err != nil {
		return err
	}
	// Some connectors give a snapshot's rows the time 0.
	if source.Millis <= 0 && op != Read {
		return errors.New(`the change has no time in "source.ts_ms"`)
	}
	for i := 0; op == Update && i < len(text); i++ {
		v, err := row.FieldByIndexErr(text[i].Index)
		if v = reflect.Indirect(v); err != nil || !v.IsValid() || v.Len() != len(unavailable) {
			continue
		}
		if v.Convert(reflect.TypeFor[string]()).String() == unavailable {
			return fmt.Errorf("the update lacks the value of %s, which is large and has not changed: give the table REPLICA IDENTITY FULL, or leave that field out", text[i].Name)
		}
	}
	return nil
}

// textFields returns a row's fields that hold a string or bytes.
func textFields(row reflect.Type) (fields []reflect.StructField) {
	if row.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(row) {
		t := f.Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		} else if codec.IsOptional(t) {
			t, f.Index = t.Field(0).Type, append(slices.Clip(f.Index), 0)
		}
		if f.IsExported() && (t.Kind() == reflect.String || t == reflect.TypeFor[[]byte]()) {
			fields = append(fields, f)
		}
	}
	return fields
}
