package streams

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/base/window"
	"github.com/freshet-go/freshet/serde"
)

// maxWindowsPerRecord bounds the work that one record can cause.
const maxWindowsPerRecord = 10_000

// Windowed is a key together with a window. Freshet's own have times in UTC and whole milliseconds, so they
// can be compared and used as map keys. A lookup of a session, calendar or custom window needs both its Start
// and its End.
type Windowed[K any] struct {
	Key K
	// End is the last instant within a sliding window or a session, and the first after any other.
	Start, End time.Time
}

// String gives key@start/end, with RFC 3339 times.
func (w Windowed[K]) String() string {
	return fmt.Sprintf("%v@%s/%s", w.Key, w.Start.Format(time.RFC3339Nano), w.End.Format(time.RFC3339Nano))
}

// windowedKey is a ref to a Windowed key.
type windowedKey interface {
	parts() (key ref, start, end *time.Time)
	keyType() *codec.Type
}

func (w *Windowed[K]) parts() (key ref, start, end *time.Time) { return &w.Key, &w.Start, &w.End }

func (*Windowed[K]) keyType() *codec.Type { return codec.TypeOf[K]() }

// innerType returns the type of the key within a Windowed type, and nil for any other.
func innerType(t *codec.Type) *codec.Type {
	// A struct that embeds a Windowed has its methods too.
	if w, ok := t.Zero.(windowedKey); ok && t.Reflect.PkgPath() == reflect.TypeFor[Windows]().PkgPath() {
		return w.keyType()
	}
	return nil
}

func innerKey(windowed ref) ref {
	key, _, _ := windowed.(windowedKey).parts()
	return key
}

func windowOf(windowed ref) (start, end *time.Time) {
	_, start, end = windowed.(windowedKey).parts()
	return start, end
}

// Windows says how to cut event time into windows. Each kind has a grace period: how long after a window's end
// it still takes records. Durations must be whole milliseconds; Build reports those that make no sense.
//
// The grace period can change between deploys. A window that has closed stays closed, so a longer one takes
// its full effect once event time has moved on by the difference.
type Windows struct {
	shape  window.Shape
	err    error
	custom *customWindows // for that kind
}

// Tumbling windows have one size and do not overlap. They are aligned to the start of 1970, UTC.
func Tumbling(size, grace time.Duration) Windows { return Hopping(size, size, grace) }

// Hopping windows have one size, and start at each multiple of advance, so that they overlap.
// A record may be in at most 10,000.
func Hopping(size, advance, grace time.Duration) Windows {
	w := newWindows(window.Hopping, "the window size", size, grace)
	w.shape.Advance = advance.Milliseconds()
	if w.err == nil {
		w.err = checkWindowSpan("the advance", advance, time.Millisecond)
	}
	switch {
	case w.err != nil:
	case advance > size:
		w.err = fmt.Errorf("the advance of %s is above the window size of %s, which would leave gaps", advance, size)
	case (size-1)/advance >= maxWindowsPerRecord:
		w.err = fmt.Errorf("windows of %s every %s put a record in %d, over the limit of %d: raise the advance, or use Sliding",
			size, advance, (size-1)/advance+1, maxWindowsPerRecord)
	}
	return w
}

// Sliding windows group a key's records that are at most difference apart. There is one window for
// each distinct set of them.
func Sliding(difference, grace time.Duration) Windows {
	return newWindows(window.Sliding, "the difference", difference, grace)
}

// Sessions group a key's records for as long as each is within gap of another.
func Sessions(gap, grace time.Duration) Windows {
	return newWindows(window.Session, "the gap", gap, grace)
}

func newWindows(kind window.Kind, what string, size, grace time.Duration) Windows {
	return Windows{
		shape: window.Shape{Kind: kind, Size: size.Milliseconds(), Grace: grace.Milliseconds()},
		err:   errors.Join(checkWindowSpan(what, size, time.Millisecond), checkWindowSpan("the grace period", grace, 0)),
	}
}

func checkWindowSpan(what string, d, least time.Duration) error {
	switch {
	case d < least:
		return fmt.Errorf("%s is %s, but must be at least %s", what, d, least)
	case d%time.Millisecond != 0:
		return fmt.Errorf("%s is %s, but must be whole milliseconds", what, d)
	}
	return nil
}

func (w Windows) check() error {
	if w.shape.Kind == 0 {
		return errors.New("the Windows are empty: make them with Tumbling, Hopping, Sliding, Sessions, Daily, Weekly, Monthly or CustomWindows")
	}
	return w.err
}

// WindowedSerde returns the serde for keys with these windows, in Java's bytes: the inner key and
// the start, or for a session the inner key, the end and the start. Calendar and custom windows are
// written as sessions are. [Stream.To] partitions such keys by the inner key alone.
func WindowedSerde[K any](inner serde.Serde[K], windows Windows) serde.Serde[Windowed[K]] {
	s := &windowedSerde[K]{inner, windows.shape, windows.check()}
	if inner == nil {
		s.err = errors.New("the inner serde is nil")
	}
	return s
}

type windowedSerde[K any] struct {
	inner serde.Serde[K]
	shape window.Shape
	err   error
}

// Unwrap is for the upgrade check, to which the window is part of a store's kind.
func (s *windowedSerde[K]) Unwrap() any { return s.inner }

func (s *windowedSerde[K]) Append(c *serde.Context, dst []byte, k Windowed[K]) ([]byte, error) {
	if s.err != nil {
		return nil, fmt.Errorf("WindowedSerde: %w", s.err)
	}
	dst, err := s.inner.Append(c, dst, k.Key)
	if err != nil {
		return nil, err
	}
	return s.shape.Append(dst, k.Start.UnixMilli(), k.End.UnixMilli()), nil
}

func (s *windowedSerde[K]) Decode(c *serde.Context, data []byte) (Windowed[K], error) {
	if s.err != nil {
		return Windowed[K]{}, fmt.Errorf("WindowedSerde: %w", s.err)
	}
	if len(data) < s.shape.KeyBytes() {
		return Windowed[K]{}, fmt.Errorf("a windowed key has %d bytes, but its window alone takes %d", len(data), s.shape.KeyBytes())
	}
	inner, start, end := s.shape.Split(data)
	k, err := s.inner.Decode(c, inner)
	bounds := window.BoundsOf(start, end)
	return Windowed[K]{k, bounds.Start, bounds.End}, err
}

func (s *windowedSerde[K]) window() (size int, inner any) { return s.shape.KeyBytes(), s.inner }

// SplitKey implements store.WindowedKeys.
func (s *windowedSerde[K]) SplitKey(key []byte) (inner []byte, start, end int64) {
	return s.shape.Split(key)
}
