package streams

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/window"
)

// clockSlack is the most that a change of the clocks may add to a calendar window.
const clockSlack = 12 * time.Hour

var shapeName = regexp.MustCompile(`^[\w./+:-]+$`)

// customWindows are those that no arithmetic on their shape gives.
type customWindows struct {
	// kind is that of their stores, which cannot be reopened under another.
	kind     string
	assigner func() window.Assigner
}

// Daily windows are the days of a time zone. Each starts when its clocks first show that date, so it may
// have 23 or 25 hours. The zone's name is part of the store's kind, so [time.Local] is refused.
func Daily(zone *time.Location, grace time.Duration) Windows {
	return calendarWindows("day", 1, zone, grace, window.Period{Days: 1, First: func(date time.Time) time.Time { return date }})
}

// Weekly is [Daily] for weeks that begin on the day first.
func Weekly(zone *time.Location, first time.Weekday, grace time.Duration) Windows {
	w := calendarWindows("week/"+first.String(), 7, zone, grace, window.Period{Days: 7, First: func(date time.Time) time.Time {
		return date.AddDate(0, 0, -int(date.Weekday()-first+7)%7)
	}})
	if first < time.Sunday || first > time.Saturday {
		w.err = fmt.Errorf("the week's first day is %d, but must be from time.Sunday to time.Saturday", first)
	}
	return w
}

// Monthly is [Daily] for months.
func Monthly(zone *time.Location, grace time.Duration) Windows {
	return calendarWindows("month", 31, zone, grace, window.Period{Months: 1, First: func(date time.Time) time.Time {
		return date.AddDate(0, 0, 1-date.Day())
	}})
}

func calendarWindows(unit string, days time.Duration, zone *time.Location, grace time.Duration, p window.Period) Windows {
	w := newWindows(window.Custom, "the window size", days*24*time.Hour+clockSlack, grace)
	w.shape.Advance = w.shape.Size
	if zone == nil || zone.String() == "Local" || !shapeName.MatchString(zone.String()) {
		w.err = errors.New(`calendar windows need a zone whose name means the same on every machine: use time.UTC, or one such as time.LoadLocation("Europe/Berlin") gives`)
		return w
	}
	name, epoch := zone.String(), time.Unix(0, 0).In(zone)
	if from, until := epoch.ZoneBounds(); from.IsZero() && until.IsZero() {
		name += epoch.Format("/-07:00:00") // Fixed zones can share a name.
	}
	w.custom = &customWindows{fmt.Sprintf("window(%s=%s)", unit, name), func() window.Assigner { return p.In(zone) }}
	return w
}

// CustomWindows have a shape of your own. assign calls add for each window [start, end) that holds the
// time at. Windows may overlap, and a record in none is dropped as "unmatched". Times are cut to whole
// milliseconds. assign must always give the same answer, and is called from several goroutines.
//
// A window that does not hold at, or lasts over longest, makes its record a bad one, as do over 10,000
// windows. The name is part of the store's kind: change it when assign changes, so that the upgrade check knows.
func CustomWindows(name string, longest, grace time.Duration, assign func(at time.Time, add func(start, end time.Time))) Windows {
	w := newWindows(window.Custom, "the longest window", longest, grace)
	if !shapeName.MatchString(name) {
		w.err = fmt.Errorf("the windows' name is %q, but must be of letters, digits and _ . / + : -", name)
	} else if assign == nil {
		w.err = errors.New("a function is nil")
	}
	w.custom = &customWindows{fmt.Sprintf("window(custom=%s/%s)", name, longest), func() window.Assigner { return assignerOf(assign) }}
	return w
}

func assignerOf(assign func(time.Time, func(start, end time.Time))) window.Assigner {
	var spans []window.Span
	add := func(start, end time.Time) {
		if len(spans) <= maxWindowsPerRecord {
			spans = append(spans, window.Span{Start: start.UnixMilli(), End: end.UnixMilli()})
		}
	}
	return func(t int64) ([]window.Span, error) {
		spans = spans[:0]
		if assign(time.UnixMilli(t).UTC(), add); len(spans) > maxWindowsPerRecord {
			return nil, fmt.Errorf("the record is in more windows than the limit of %d", maxWindowsPerRecord)
		}
		slices.SortFunc(spans, func(a, b window.Span) int { return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start)) })
		return slices.Compact(spans), nil
	}
}

// kind names what the contents of a store with these windows depend on.
func (w Windows) kind() string {
	if w.custom != nil {
		return w.custom.kind
	}
	return w.shape.String()
}
