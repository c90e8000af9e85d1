package properties

import (
	"regexp"
	"strings"
	"time"
)

var isoDuration = regexp.MustCompile(`(?i)^P(?:(\d+)D)?(?:T((?:\d+H)?(?:\d+M)?(?:\d+(?:[.,]\d+)?S)?))?$`)

// ParseDuration reads a length of time as Java writes it, such as P1DT6H, or as Go does, such as 30h.
// It refuses a negative one.
func ParseDuration(text string) (time.Duration, bool) {
	m := isoDuration.FindStringSubmatch(text)
	if m == nil {
		d, err := time.ParseDuration(text)
		return d, err == nil && d >= 0
	}
	// Go has no unit for days, so they are read as hours.
	days, daysErr := time.ParseDuration("0" + m[1] + "h")
	rest, restErr := time.ParseDuration("0s" + strings.ToLower(strings.ReplaceAll(m[2], ",", ".")))
	d := 24*days + rest
	return d, daysErr == nil && restErr == nil && m[1]+m[2] != "" && d >= 0 && (d-rest)/24 == days
}

// ResetDuration returns how far back a value of auto.offset.reset such as by_duration:PT6H starts.
func ResetDuration(policy string) (time.Duration, bool) {
	if name, text, _ := strings.Cut(policy, ":"); strings.EqualFold(name, "by_duration") {
		return ParseDuration(text)
	}
	return 0, false
}
