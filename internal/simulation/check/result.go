package check

// Result is the outcome of one or more runs.
type Result struct {
	Tally
	// Faults counts those that struck, by name. Codes counts the error codes among them, by request.
	// Both list those that never struck too.
	Faults, Codes map[string]int
	// Restarts counts the instances that stopped over passing trouble, and RightStops those that named
	// a real loss or mismatch. Unfinished counts the runs that such a loss has ended.
	Restarts, RightStops, Unfinished int
	// Commits counts those that succeeded while faults were striking.
	Commits int
	// Seconds is the virtual time that passed.
	Seconds float64
}

// NewResult returns a result of no runs.
func NewResult() Result { return Result{Faults: map[string]int{}, Codes: map[string]int{}} }

// Add adds another result.
func (r *Result) Add(o Result) {
	r.Tally.Add(o.Tally)
	for name, n := range o.Faults {
		r.Faults[name] += n
	}
	for name, n := range o.Codes {
		r.Codes[name] += n
	}
	r.Restarts, r.Commits, r.Seconds = r.Restarts+o.Restarts, r.Commits+o.Commits, r.Seconds+o.Seconds
	r.RightStops, r.Unfinished = r.RightStops+o.RightStops, r.Unfinished+o.Unfinished
}

// Struck counts all faults.
func (r *Result) Struck() (n int) {
	for _, count := range r.Faults {
		n += count
	}
	return n
}
