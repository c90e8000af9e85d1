package upgrade

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Risk is what a change would do.
type Risk string

// The risks, from the worst.
const (
	Misreads  Risk = "misreads"
	Orphans   Risk = "orphans"
	NeedsCare Risk = "needs care"
)

// Change is one difference that bears on state. Text says what it is and what to do.
type Change struct {
	Risk Risk
	Text string
}

// Rename says that a Go type has another name and the same bytes.
type Rename struct{ From, To string }

func change(risk Risk, format string, args ...any) Change {
	return Change{risk, fmt.Sprintf(format, args...)}
}

// Compare lists the changes from one description to the next, the worst first.
func Compare(before, after *Description, renames []Rename) (changes []Change) {
	for _, old := range before.Stores {
		now, kept := after.Store(old.Name)
		switch {
		case kept && old.Global == "" && now.Global == "":
			changes = append(changes, CompareStore(old, now, renames)...)
			if old.Migration != "" && now.Migration != old.Migration {
				changes = append(changes, change(NeedsCare, "the store %s no longer has the migration %q, which must have finished wherever the app runs", old.Name, old.Migration))
			}
			changes = append(changes, compareInputs(old.Name, before.inputs(old.Sub), after.inputs(now.Sub))...)
		case old.Global == "":
			changes = append(changes, change(Orphans, "the store %s is gone, and its contents would be left behind%s", old.Name, successor(old, before, after)))
		}
	}
	for _, s := range after.Stores {
		if old, existed := before.Store(s.Name); s.Global == "" && (!existed || old.Global != "") {
			changes = append(changes, NewStore(s.Name))
		}
	}
	changes = append(changes, compareSources(before, after)...)
	for _, topic := range slices.Sorted(maps.Keys(after.Topics)) {
		if differs := CompareTopic(topic, before, after); differs != "" {
			changes = append(changes, change(NeedsCare, "records that wait in the topic %s would be misread (%s): %s", topic, differs, DrainFirst))
		}
	}
	order := []Risk{Misreads, Orphans, NeedsCare}
	slices.SortStableFunc(changes, func(a, b Change) int { return slices.Index(order, a.Risk) - slices.Index(order, b.Risk) })
	return changes
}

// NewStore is the change of adding a store.
func NewStore(name string) Change {
	return change(NeedsCare, "the store %s is new, and would start empty: pass streams.AllowEmptyState(%[1]q) if it may", name)
}

// successor points to a new store that looks like one that is gone.
func successor(gone Store, before, after *Description) string {
	for _, s := range after.Stores {
		if _, existed := before.Store(s.Name); !existed && s.Global == "" && s.Kind == gone.Kind && s.Key == gone.Key && s.Value == gone.Value {
			return fmt.Sprintf(": if it was renamed to %s, give it its old name", s.Name)
		}
	}
	return ""
}

const wayOut = "give the store a new name, or rebuild it with `freshet reset`"

// CompareStore lists the changes to a store that keeps its name, and is not global.
func CompareStore(old, now Store, renames []Rename) (changes []Change) {
	if old.Kind != now.Kind {
		return []Change{change(Misreads, "the store %s was %s, and is now %s: %s", now.Name, old.Kind, now.Kind, wayOut)}
	}
	changes = slices.Concat(compareKeys(old, now, renames), compareValues(old, now, renames))
	if old.Changelog != now.Changelog {
		const own = "a changelog of its own"
		changes = append(changes, change(Orphans, "the store %s had %s, and now has %s, so its contents may not carry over",
			now.Name, cmp.Or(old.Changelog, own), cmp.Or(now.Changelog, own)))
	}
	switch {
	case old.TTL == now.TTL:
	case Relaid(old, now) && now.Changelog == NoChangelog:
		changes = append(changes, change(Misreads, "the store %s gains or loses a time to live, and has no changelog to be rebuilt from: give it a new name", now.Name))
	default:
		changes = append(changes, change(NeedsCare, "the time to live of the store %s was %s, and is now %s, also for the rows that it has",
			now.Name, cmp.Or(old.TTL, "unlimited"), cmp.Or(now.TTL, "unlimited")))
	}
	return changes
}

// Relaid reports whether a store's local form differs, so that it must be read from its topic again.
func Relaid(old, now Store) bool {
	if old.Global != "" || now.Global != "" {
		return old.Global != now.Global || old.Kind != now.Kind
	}
	return (old.TTL == "") != (now.TTL == "")
}

func compareInputs(store string, before, after []string) []Change {
	if !slices.ContainsFunc(before, func(topic string) bool { return !slices.Contains(after, topic) }) {
		return nil
	}
	return []Change{change(NeedsCare, "the tasks of the store %s read %s, and would now read %s: each key must stay in the same partition, or it loses its state",
		store, strings.Join(before, ", "), strings.Join(after, ", "))}
}

func compareSources(before, after *Description) (changes []Change) {
	var moves []string
	for _, topic := range slices.Sorted(maps.Keys(before.Sources)) {
		switch sub, kept := after.Sources[topic]; {
		case !kept && strings.HasPrefix(topic, InternalPrefix):
			changes = append(changes, change(Orphans, "the topic %s is no longer read, so records that wait there would be lost: keep its name, or let the app catch up first", topic))
		case kept && sub != before.Sources[topic]:
			moves = append(moves, fmt.Sprintf("%s from sub-topology %s to %s", topic, before.Sources[topic], sub))
		}
	}
	if len(moves) > 0 {
		changes = append(changes, change(NeedsCare, "tasks are renumbered (%s): state is kept, but stop every old instance before a new one starts", strings.Join(moves, "; ")))
	}
	return changes
}
