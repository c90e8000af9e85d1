package upgrade

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/dataflow/schema"
)

// DrainFirst is the way out for a topic whose records have changed their form.
const DrainFirst = "run the earlier topology until it has caught up, as RunToEnd does, and stop all its instances before this one starts"

func compareKeys(old, now Store, renames []Rename) []Change {
	if !sameType(old.Key, now.Key, renames) {
		return []Change{otherType(now.Name, "key", old.Key, now.Key, wayOut)}
	}
	vouched := !sameType(old.Key, now.Key, nil)
	clauses := slices.Concat(differences(old.Schemas.Key, now.Schemas.Key, schema.Key, vouched), differences(old.Schemas.ID, now.Schemas.ID, schema.Key, vouched))
	if len(clauses) == 0 {
		return nil
	}
	return []Change{change(Misreads, "the keys of the store %s would get other bytes, and lose their state (in %s, %s): keep the key as it was; otherwise %s",
		now.Name, now.Key, sentence(clauses), wayOut)}
}

func compareValues(old, now Store, renames []Rename) []Change {
	if now.Migration != "" && now.Migration != old.Migration {
		return compareMigration(old, now)
	}
	same, otherwise := sameType(old.Value, now.Value, renames), wayOut
	if now.Changelog == "" && now.Kind != "deduplicate" {
		otherwise = "convert the values with streams.Migrate, or " + wayOut
		if now.Migration != "" {
			otherwise = fmt.Sprintf("the migration %q has begun already, so convert the values with a streams.Migrate of another name, or %s", now.Migration, wayOut)
		}
	}
	clauses := differences(old.Schemas.Value, now.Schemas.Value, schema.Value, !sameType(old.Value, now.Value, nil))
	switch {
	case len(clauses) > 0 && strings.HasPrefix(now.Changelog, "changelog "):
		// Its values are an input's, whose form is not the app's to keep.
		if same {
			return []Change{change(NeedsCare, "the store %s reads its topic in another way (in %s, %s): the records that are there must fit that", now.Name, now.Value, sentence(clauses))}
		}
	case len(clauses) > 0:
		return []Change{change(Misreads, "the values of the store %s would be misread (in %s, %s): %s", now.Name, old.Value, sentence(clauses), otherwise)}
	}
	if same {
		return nil
	}
	return []Change{otherType(now.Name, "value", old.Value, now.Value, otherwise)}
}

// compareMigration is for a migration that the store has yet to begin. The old type has another name
// by now, so only its bytes count.
func compareMigration(old, now Store) []Change {
	if clauses := schema.Compare(old.Schemas.Value, now.From, schema.Value).Clauses(); len(clauses) > 0 {
		return []Change{change(Misreads, "the migration %q would misread the values of the store %s (in %s, %s): give it the serde and type that they were written with",
			now.Migration, now.Name, old.Value, sentence(clauses))}
	}
	return []Change{change(NeedsCare, "the migration %q will convert the values of the store %s: stop every old instance before a new one starts", now.Migration, now.Name)}
}

func otherType(store, part, before, after, otherwise string) Change {
	return change(Misreads, "the store %s had the %s type %s, and now has %s: if that reads the same bytes, pass streams.RenamedType(%[3]q, %[4]q); otherwise %s",
		store, part, before, after, otherwise)
}

// differences leaves out a change of serde if the type has another name. That is reported instead,
// unless the user has vouched for the bytes.
func differences(before, after string, use schema.Use, renamed bool) []string {
	d := schema.Compare(before, after, use)
	if renamed {
		return d.Fields
	}
	return d.Clauses()
}

// CompareTopic says why the records in an internal topic would be misread, or gives "".
func CompareTopic(topic string, before, after *Description) string {
	old, now := before.Topics[topic], after.Topics[topic]
	if old == nil || now == nil {
		return ""
	}
	var parts []string
	for _, part := range []struct {
		name string
		schema.Difference
	}{
		{"key", schema.Compare(old.Key, now.Key, schema.Key)},
		{"primary key", schema.Compare(old.ID, now.ID, schema.Key)},
		{"value", schema.Compare(old.Value, now.Value, schema.Value)},
	} {
		if clauses := part.Clauses(); len(clauses) > 0 {
			parts = append(parts, "in the "+part.name+", "+sentence(clauses))
		}
	}
	return strings.Join(parts, "; ")
}

func sentence(clauses []string) string {
	const most = 10
	if len(clauses) > most {
		clauses = append(clauses[:most:most], fmt.Sprintf("and %d more", len(clauses)-most))
	}
	return strings.Join(clauses, "; ")
}

var (
	// A type argument is written with its whole import path, which changes when a module moves.
	importPath = regexp.MustCompile(`[\w.~-]+/`)
	optional   = regexp.MustCompile(`^serde\.Optional\[(.*)\]$`)
	typeName   = regexp.MustCompile(`[\pL\pN_.]+`)
)

// sameType allows a rename in either direction, so that one list serves a rollback too. An Optional
// has the bytes of what it holds.
func sameType(a, b string, renames []Rename) bool {
	plain := func(t string) string { return optional.ReplaceAllString(importPath.ReplaceAllString(t, ""), "$1") }
	a, b = plain(a), plain(b)
	for _, r := range renames {
		from, to := plain(r.From), plain(r.To)
		apply := func(t string) string {
			if t == from {
				return to
			}
			return typeName.ReplaceAllStringFunc(t, func(name string) string {
				if name == from {
					return to
				}
				return name
			})
		}
		if a == b {
			break
		}
		a, b = apply(a), apply(b)
	}
	return a == b
}
