package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStopIsRightOnlyAboutWhatWasHarmed(t *testing.T) {
	const (
		expired = `restoring store "a" from app-a-changelog/1: the changelog has lost committed records: it starts at offset 9`
		misread = "the topology would misread the app's state: the field Total is gone"
	)
	for _, c := range []struct {
		harm             Harm
		subject, message string
		want             Stop
	}{
		{ChangelogExpired, "app-a-changelog", expired, Loss},
		{ChangelogExpired, "app-b-changelog", expired, FalseAlarm},
		{ChangelogTruncated, "app-a-changelog", expired, FalseAlarm},
		{InputExpired, "in", "the records of in/0 from offset 3 to 5 were deleted before they were processed", Loss},
		{InputExpired, "in", "the records of app-in-repartition/0 from offset 3 to 5 were deleted before they were processed", FalseAlarm},
		{OffsetsExpired, "", "the group's offsets are gone", Loss},
		{OtherTypes, "m0.1", misread, Mismatch},
		{OtherTypes, "m0.2", misread, FalseAlarm},
		{OffsetsExpired, "", "the committed offset 9 is past the end of its log: run `freshet reset --keep-state`", FalseAlarm},
		{OffsetsExpired, "", "no progress within task.timeout.ms=15000", Trouble},
	} {
		var l Ledger
		if c.want != Trouble {
			assert.Equal(t, FalseAlarm, l.Judge("m0.1", c.message), "with no harm done: %s", c.message)
		}
		l.Add(c.harm, c.subject)
		assert.Equal(t, c.want, l.Judge("m0.1", c.message), "%s, after harm to %s", c.message, c.subject)
	}
}

func TestAStoppedAppsResultsMustStillBeRight(t *testing.T) {
	for _, c := range []struct {
		name   string
		shape  shape
		values []string
		failed bool
	}{
		{"some events", events, []string{"7"}, false},
		{"an event twice", events, []string{"7", "7"}, true},
		{"no window", finals, nil, false},
		{"part of a window", finals, []string{"7"}, true},
		{"a row so far", table, []string{"7"}, false},
		{"a row that forgets", table, []string{"7", "8"}, true},
		{"no sum", sums, nil, false},
		{"a sum too low", sums, []string{"6"}, true},
	} {
		var w Workload
		out := w.output("out", c.shape)
		if out.add("k", "7"); c.shape != sums {
			out.add("k", "8")
		}
		var committed []Record
		for _, value := range c.values {
			committed = append(committed, Record{Topic: "out", Key: "k", Value: value})
		}
		assert.Equal(t, c.failed, w.JudgeSoFar(committed, true).Failed(), c.name)
	}
}
