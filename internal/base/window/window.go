// Package window is the arithmetic of windows, and the bytes of their keys. All times are epoch
// milliseconds.
//
// A window's position is the time that stores order and expire it by: its start, or for a
// session or a custom window its end. Windows close in order of position.
package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
)

// Kind is a way to cut time into windows.
type Kind int

// The kinds.
const (
	// Hopping windows are [start, start+Size), for each multiple of Advance from 0 on.
	Hopping Kind = iota + 1
	// Sliding windows are [start, start+Size], one for each distinct set of a key's records.
	Sliding
	// Session windows run from a first record to a last, with no gap longer than Size.
	Session
	// Custom windows are any [start, end) no longer than Size. Advance is Size if they never overlap.
	Custom
)

// Shape defines a set of windows.
type Shape struct {
	Kind                 Kind
	Size, Advance, Grace int64
}

// String names what the bytes of a windowed key depend on.
func (s Shape) String() string {
	if s.Kind == Session {
		return "session"
	}
	if s.Kind == Custom {
		return "custom window"
	}
	return fmt.Sprintf("window(size=%s)", time.Duration(s.Size)*time.Millisecond)
}

// Overlaps reports whether one record can be in several windows.
func (s Shape) Overlaps() bool { return s.Kind == Sliding || (s.Kind != Session && s.Advance < s.Size) }

// byEnd reports whether a window's position is its end.
func (s Shape) byEnd() bool { return s.Kind >= Session }

// First returns the start of the earliest hopping window that holds t.
func (s Shape) First(t int64) int64 { return max(0, t-s.Size+s.Advance) / s.Advance * s.Advance }

// Retention is the shortest time for which a store must keep a window.
func (s Shape) Retention() int64 {
	if s.Kind == Sliding {
		return 2*s.Size + s.Grace
	}
	return s.Size + s.Grace
}

// Wait is how far event time must be past a window's end for the window to take no more records.
func (s Shape) Wait() int64 {
	if s.Kind == Hopping || s.Kind == Custom {
		return s.Grace
	}
	return s.CloseLag() + 1 // Their ends are inclusive.
}

// Closed returns the highest position that is closed at event time now.
func (s Shape) Closed(now int64) int64 {
	if s.byEnd() {
		return now - s.Wait()
	}
	return now - s.Wait() - s.Size
}

// Lead is the most by which a result's time can be before its window's position.
func (s Shape) Lead() int64 {
	if s.Kind == Custom {
		return s.Size
	}
	return 0
}

// CloseLag is how far Java's close time, which commit metadata holds, is behind event time.
func (s Shape) CloseLag() int64 {
	if s.Kind == Session {
		return s.Grace + s.Size
	}
	return s.Grace
}

// KeyBytes is the length of the window at the end of a windowed key.
func (s Shape) KeyBytes() int {
	if s.byEnd() {
		return 16
	}
	return 8
}

// Append adds a window to an encoded key: its position, and if that is its end then its start.
func (s Shape) Append(key []byte, start, end int64) []byte {
	if s.byEnd() {
		key = binary.BigEndian.AppendUint64(key, uint64(end))
	}
	return binary.BigEndian.AppendUint64(key, uint64(start))
}

// Split undoes Append. The key must have at least KeyBytes bytes.
func (s Shape) Split(key []byte) (inner []byte, start, end int64) {
	n := len(key) - s.KeyBytes()
	start = int64(binary.BigEndian.Uint64(key[len(key)-8:]))
	if s.byEnd() {
		return key[:n:n], start, s.Position(key)
	}
	return key[:n:n], start, Add(start, s.Size)
}

// Position returns the position of a windowed key.
func (s Shape) Position(key []byte) int64 {
	return int64(binary.BigEndian.Uint64(key[len(key)-s.KeyBytes():]))
}

// Bounds are a window as users see it.
type Bounds struct{ Start, End time.Time }

// BoundsOf gives times in UTC, so that equal windows compare as equal.
func BoundsOf(start, end int64) Bounds {
	return Bounds{time.UnixMilli(start).UTC(), time.UnixMilli(end).UTC()}
}

// Add returns t+d, or the nearest int64 if that overflows.
func Add(t, d int64) int64 {
	switch sum := t + d; {
	case d > 0 && sum < t:
		return math.MaxInt64
	case d < 0 && sum > t:
		return math.MinInt64
	default:
		return sum
	}
}
