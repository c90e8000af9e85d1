package postgres

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/freshet-go/freshet/internal/base/codec"
)

// column is a part of a key or value.
type column struct {
	name string
	// path leads to it through struct fields.
	path     []int
	optional bool
	goType   reflect.Type
	// plain is the kind of a type without methods, which therefore has no encoding of its own.
	plain reflect.Kind
}

// columnsOf splits a type into columns. names may be empty. option is the one that gives them.
func columnsOf(t reflect.Type, names []string, option string) ([]column, error) {
	var path []int
	if codec.IsOptional(t) { // The record says whether it is null.
		t, path = t.Field(0).Type, []int{0}
	}
	columns := fieldsOf(t, path)
	switch {
	case len(names) == 1 && len(columns) != 1:
		return []column{newColumn(names[0], t, path)}, nil
	case len(names) == 0 && len(columns) == 0 && (t.Kind() != reflect.Struct || t.NumField() > 0):
		return nil, fmt.Errorf("%s has no exported fields to name its columns: pass postgres.%s with the name of one", t, option)
	case len(names) > 0 && len(names) != len(columns):
		return nil, fmt.Errorf("postgres.%s names %d columns, but %s has %d fields to write", option, len(names), t, len(columns))
	}
	for i, name := range names {
		columns[i].name = name
	}
	return columns, nil
}

func fieldsOf(t reflect.Type, path []int) (columns []column) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for i := range t.NumField() {
		f, path := t.Field(i), append(slices.Clip(path), i)
		tag, _, _ := strings.Cut(f.Tag.Get("db"), ",")
		var inner []column
		if f.Anonymous && tag == "" {
			inner = fieldsOf(f.Type, path)
		}
		if columns = append(columns, inner...); inner == nil && f.IsExported() && tag != "-" {
			columns = append(columns, newColumn(cmp.Or(tag, snakeCase(f.Name)), f.Type, path))
		}
	}
	return columns
}

func newColumn(name string, t reflect.Type, path []int) column {
	c := column{name: name, path: path, optional: codec.IsOptional(t), goType: t}
	if c.optional {
		c.goType = t.Field(0).Type
	}
	if c.goType.NumMethod() == 0 {
		c.plain = c.goType.Kind()
	}
	return c
}

var (
	afterWord    = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)
	afterAcronym = regexp.MustCompile(`(\p{Lu})(\p{Lu}\p{Ll}{2})`)
)

func snakeCase(name string) string {
	return strings.ToLower(afterAcronym.ReplaceAllString(afterWord.ReplaceAllString(name, "${1}_$2"), "${1}_$2"))
}

// encoder writes a table's columns as text, which the server reads for every type.
type encoder struct {
	types *pgtype.Map
	oids  []uint32 // by column
}

// check fails for a column that no value of its Go type fits. That is no fault of a record.
func (e encoder) check(i int, c *column) error {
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

func (c *column) isString() bool { return c.plain == reflect.String }
func (c *column) isInt() bool    { return c.plain >= reflect.Int && c.plain <= reflect.Int64 }

// appendText adds the text of column number i, which is part of v, to dst. It returns nil for NULL.
// dst must not be nil.
func (e encoder) appendText(dst []byte, i int, c *column, v reflect.Value) ([]byte, error) {
	for _, field := range c.path {
		v = v.Field(field)
	}
	if c.optional {
		if !v.Field(1).Bool() {
			return nil, nil
		}
		v = v.Field(0)
	}
	switch {
	case c.isString():
		return append(dst, v.String()...), nil
	case c.isInt():
		return strconv.AppendInt(dst, v.Int(), 10), nil
	}
	dst, err := e.encode(dst, i, v.Interface())
	if err != nil {
		return nil, refused(fmt.Errorf("column %q: %w", c.name, err))
	}
	return dst, nil
}

func (e encoder) encode(dst []byte, i int, v any) (_ []byte, err error) {
	defer codec.Recover(&err) // A type can have methods that encode it.
	return e.types.Encode(e.oids[i], pgtype.TextFormatCode, v, dst)
}
