package check

import (
	"regexp"
	"slices"
	"strings"
)

// Harm is something that the world has really done, and that an instance may name when it stops.
type Harm int

// The first five lose data, so the app may be unable to go on. After the others a restart mends it.
const (
	ChangelogDeleted   Harm = iota // with committed records
	ChangelogExpired               // committed records at its start
	ChangelogTruncated             // committed records at its end
	InputExpired                   // records that the app had not committed
	OffsetsExpired                 // the group's, under at-least-once, where their copy can be behind
	GlobalRewritten                // the topic of a global table was truncated or made again
	OtherTypes                     // the instance's topology cannot read what the app has stored
	OtherShape                     // the group may still have members from before a migration
	SameInstance                   // a process with another disk has asked to join under this one's name
)

// claims are the stops that speak of lost data or a mismatch, each with the harms that make it true.
// The first match counts.
var claims = []struct {
	words *regexp.Regexp
	harms []Harm
}{
	{regexp.MustCompile(`changelog was deleted and created again|changelog \S+ is missing|topic \S+ does not exist`), []Harm{ChangelogDeleted}},
	{regexp.MustCompile(`has lost committed records: it starts at`), []Harm{ChangelogExpired}},
	{regexp.MustCompile(`has lost committed records`), []Harm{ChangelogTruncated, ChangelogDeleted}},
	{regexp.MustCompile(`were deleted before they were processed`), []Harm{InputExpired}},
	{regexp.MustCompile(`offsets are gone|no offsets for its input`), []Harm{OffsetsExpired}},
	{regexp.MustCompile(`no longer matches its topic`), []Harm{GlobalRewritten}},
	{regexp.MustCompile(`would misread the app's state`), []Harm{OtherTypes}},
	{regexp.MustCompile(`conflicts with that of the running ones`), []Harm{OtherShape}},
	{regexp.MustCompile(`another process has joined`), []Harm{SameInstance}},
	{regexp.MustCompile(`freshet reset|AllowEmptyState|kafka-configs|misread|records wait in|does not fit the store|were passed over|is damaged|` +
		`the migration|no known partitioner|cannot route|cannot keep its record|FENCED_INSTANCE_ID|SASL|MESSAGE_TOO_LARGE`), nil},
}

// Ledger is the world's record of the harm that it has done.
type Ledger struct{ subjects map[Harm][]string }

// Add records a harm to a topic or an instance, or to the whole app if subject is "".
func (l *Ledger) Add(h Harm, subject string) {
	if l.subjects == nil {
		l.subjects = map[Harm][]string{}
	}
	l.subjects[h] = append(l.subjects[h], subject)
}

// Stop is what an instance's error amounts to.
type Stop int

// The kinds of stop.
const (
	Trouble    Stop = iota // it claims no loss or mismatch, as after an outage or on a full disk
	Mismatch               // it names one that is real
	Loss                   // it names data that is really gone
	FalseAlarm             // it claims what the ledger does not have
)

// Judge classifies the error with which an instance has stopped. A claim is true only of the topic
// or the instance that was harmed.
func (l *Ledger) Judge(instance, message string) Stop {
	names := strings.FieldsFunc(message, func(r rune) bool { return strings.ContainsRune(" \n/,:;()\"", r) })
	names = append(names, instance, "")
	for _, c := range claims {
		if !c.words.MatchString(message) {
			continue
		}
		for _, h := range c.harms {
			if !slices.ContainsFunc(l.subjects[h], func(subject string) bool { return slices.Contains(names, subject) }) {
				continue
			} else if h <= OffsetsExpired {
				return Loss
			}
			return Mismatch
		}
		return FalseAlarm
	}
	return Trouble
}
