package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Use is what bytes are for, which decides how they may change.
type Use int

const (
	// Value is for bytes that must read as they were written. Fields may be added, and numbers widened.
	Value Use = iota
	// Key is for bytes that must also be written as they were.
	Key
)

// Difference is what keeps one serde from taking over another's bytes.
type Difference struct {
	// Encoding, if set, says that the serdes are of different sorts. Fields are then not compared.
	Encoding string
	// Fields has a clause for each field that differs.
	Fields []string
}

// Compare finds what differs between two descriptions. Whatever either leaves unknown passes.
func Compare(before, after string, use Use) Difference {
	from, old, _ := parse(before)
	to, now, _ := parse(after)
	from, fromVersion, _ := strings.Cut(from, "/")
	to, toVersion, _ := strings.Cut(to, "/")
	switch {
	case from == "" || to == "":
		return Difference{}
	case family(from, use) != family(to, use):
		return Difference{Encoding: fmt.Sprintf("the serde was %s, and is now %s", from, to)}
	case use == Key && fromVersion != toVersion && fromVersion != "" && toVersion != "":
		return Difference{Fields: []string{"its " + to + " schema has changed"}}
	case old == nil || now == nil:
		return Difference{}
	}
	c := comparison{use: use, seen: map[[2]*form]bool{}}
	c.forms("", old, now)
	return Difference{Fields: c.found}
}

// Clauses lists all of the difference.
func (d Difference) Clauses() []string {
	if d.Encoding != "" {
		return []string{d.Encoding}
	}
	return d.Fields
}

func family(encoding string, use Use) string {
	switch {
	case encoding == "String":
		return "Bytes"
	case encoding == "Jackson" && use == Value: // It escapes other characters.
		return "JSON"
	}
	return encoding
}

type comparison struct {
	use   Use
	seen  map[[2]*form]bool
	found []string
}

func (c *comparison) report(path, format string, args ...any) {
	subject := "it "
	if path != "" {
		subject = "the field " + strings.TrimPrefix(path, ".") + " "
	}
	c.found = append(c.found, subject+fmt.Sprintf(format, args...))
}

func (c *comparison) forms(path string, old, now *form) {
	if c.seen[[2]*form{old, now}] {
		return
	}
	c.seen[[2]*form{old, now}] = true
	a, hadNull := old.present()
	b, hasNull := now.present()
	switch {
	case a.kind == custom || b.kind == custom || (b.kind == anything && c.use == Value):
	case hadNull && !hasNull && !slices.Contains([]string{list, mapping, anything, "base64"}, b.kind):
		c.report(path, "could be null, and now cannot")
	case a.kind == object && b.kind == object:
		c.fields(path, a.fields, b.fields)
	case a.kind == mapping && b.kind == mapping && fits(a.key.kind, b.key.kind, c.use),
		(a.kind == list || a.kind == array) && b.kind == list,
		a.kind == array && b.kind == array && (a.length == b.length || (a.length < b.length && c.use == Value)):
		c.forms(path+"[]", a.elem, b.elem)
	case a.elem != nil || !fits(a.kind, b.kind, c.use):
		c.report(path, "was %s, and is now %s", a.name(), b.name())
	}
}

// present returns the form of a value that is not null, and whether it was behind a pointer or an Optional.
func (f *form) present() (_ *form, canBeNull bool) {
	// A pointer type can point to itself.
	for passed := []*form{}; f.kind == nullable; f = f.elem {
		if slices.Contains(passed, f) {
			return &form{kind: custom}, true
		}
		passed, canBeNull = append(passed, f), true
	}
	return f, canBeNull
}

func (f *form) name() string {
	switch f.kind {
	case object:
		return "an object"
	case list:
		return "a list"
	case array:
		return fmt.Sprintf("a list of %d", f.length)
	case mapping:
		return "a map by " + f.key.kind
	}
	return strings.ReplaceAll(f.kind, "_", " ")
}

func (c *comparison) fields(path string, old, now []field) {
	matched := make([]bool, len(now))
	var gone []string
	last := -1
	for _, f := range old {
		i := slices.IndexFunc(now, func(g field) bool { return g.name == f.name })
		if i < 0 && c.use == Value { // A reader ignores case.
			i = slices.IndexFunc(now, func(g field) bool { return strings.EqualFold(g.name, f.name) })
		}
		if i < 0 || matched[i] {
			gone = append(gone, f.name)
			continue
		}
		if c.use == Key && i < last {
			c.report(path+"."+f.name, "has moved")
		} else if c.use == Key && !slices.Equal(f.omit, now[i].omit) {
			c.report(path+"."+f.name, "is left out in other cases")
		}
		matched[i], last = true, i
		c.forms(path+"."+f.name, f.form, now[i].form)
	}
	var added []string
	for i, f := range now {
		if !matched[i] {
			added = append(added, f.name)
		}
	}
	if len(gone) == 1 && len(added) == 1 {
		c.report(path+"."+gone[0], "is gone, and %s is new", added[0])
		return
	}
	for _, name := range gone {
		c.report(path+"."+name, "is gone")
	}
	for _, name := range added {
		if c.use == Key {
			c.report(path+"."+name, "is new")
		}
	}
}

// fits reports whether every scalar of one kind is one of another too.
func fits(from, to string, use Use) bool {
	if from == to || (from == text && to == "string") || (to == text && (from == "string" || from == "time")) {
		return true
	}
	a, fromBits := number(from)
	b, toBits := number(to)
	// A wider float prints the same number with more digits.
	return fromBits > 0 && fromBits < toBits && (a == b || strings.Replace(a, "uint", "int", 1) == b) && (use == Value || !strings.HasSuffix(a, "float"))
}

// number splits "int32" into "int" and 32.
func number(kind string) (sort string, bits int) {
	sort = strings.TrimRight(kind, "0123456789")
	bits, _ = strconv.Atoi(kind[len(sort):])
	return sort, bits
}
