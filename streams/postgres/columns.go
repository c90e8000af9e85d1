package postgres

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/codec"
)

// column is a part of a key or value.
type column struct {
	name  string
	inKey bool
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

func (c *column) isString() bool { return c.plain == reflect.String }
func (c *column) isInt() bool    { return c.plain >= reflect.Int && c.plain <= reflect.Int64 }

// of returns the column's part of a record, or the zero Value for NULL.
func (c *column) of(r record) reflect.Value {
	part := r.value
	if c.inKey {
		if part = r.key; r.nullKey {
			return reflect.Value{}
		}
	}
	v := reflect.ValueOf(part).Elem()
	for _, field := range c.path {
		v = v.Field(field)
	}
	if !c.optional {
		return v
	} else if !v.Field(1).Bool() {
		return reflect.Value{}
	}
	return v.Field(0)
}
