package window

import "time"

// Span is one custom window, [Start, End).
type Span struct{ Start, End int64 }

// Assigner returns the custom windows that hold a time, each once, in order of end and then of start.
// They are valid until the next call. It is for one goroutine.
type Assigner func(t int64) ([]Span, error)

// Period cuts a calendar into runs of dates. A date is its midnight in UTC.
type Period struct {
	// First returns the first date of the run that has a date.
	First func(date time.Time) time.Time
	// Months and Days are a run's length.
	Months, Days int
}

// In returns the assigner for the period's runs in a zone. They cover time with no gap or overlap.
func (p Period) In(zone *time.Location) Assigner {
	last := make([]Span, 1)
	return func(t int64) ([]Span, error) {
		if t >= last[0].Start && t < last[0].End {
			return last, nil
		}
		year, month, day := time.UnixMilli(t).In(zone).Date()
		date := p.First(time.Date(year, month, day, 0, 0, 0, 0, time.UTC))
		// Clocks that go back across midnight show a date again after the next has begun.
		for last[0].End = dateBegins(date, zone); ; {
			date = date.AddDate(0, p.Months, p.Days)
			if last[0] = (Span{last[0].End, dateBegins(date, zone)}); t < last[0].End || last[0].End < last[0].Start {
				return last, nil
			}
		}
	}
}

// dateBegins returns the first instant at which a zone's clocks show a date, or a later one. time.Date
// will not do, since a midnight can be skipped or repeated.
func dateBegins(date time.Time, zone *time.Location) int64 {
	for from := date.Add(-24 * time.Hour).In(zone); ; {
		_, offset := from.Zone()
		_, until := from.ZoneBounds()
		if !until.IsZero() && !until.After(from) {
			until = from.Add(time.Hour) // On a leap year's last day, the bounds can end early.
		}
		switch midnight := date.Add(-time.Duration(offset) * time.Second); {
		case midnight.Before(from):
			return from.UnixMilli()
		case until.IsZero() || midnight.Before(until):
			return midnight.UnixMilli()
		}
		from = until
	}
}
