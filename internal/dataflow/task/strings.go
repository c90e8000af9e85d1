package task

import "unsafe"

// Strings of up to maxShortString bytes share allocations of sharedStringBytes, which is thus the most
// that keeping one of them holds on to.
const maxShortString, sharedStringBytes = 32, 128

// shortStrings makes strings with one allocation for several.
type shortStrings struct{ free []byte }

// of returns a copy of data.
func (s *shortStrings) of(data []byte) string {
	n := len(data)
	if n <= 1 || n > maxShortString {
		return string(data)
	}
	if len(s.free) < n {
		s.free = make([]byte, sharedStringBytes)
	}
	text := unsafe.String(&s.free[0], copy(s.free, data))
	s.free = s.free[n:]
	return text
}
