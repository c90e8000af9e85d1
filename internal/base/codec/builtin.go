package codec

import (
	"reflect"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/serde"
)

// Custom returns the type of the user's own serde within s, which alone can use headers. It returns
// nil if all of s is built in.
func (s Serde) Custom() reflect.Type {
	if inner, pkg := innermost(s.Serde); pkg == "" {
		return reflect.TypeOf(inner)
	}
	return nil
}

// Exact reports whether s is known to read only the bytes that it would write for the same value.
func (s Serde) Exact() bool {
	inner, pkg := innermost(s.Serde)
	described, ok := inner.(interface{ Format() (string, reflect.Type) })
	if !ok || pkg != "serde" {
		return false
	}
	// A NaN has many patterns, and a UUID two cases.
	name, asJSON := described.Format()
	return asJSON == nil && name != "Float64" && name != "UUID"
}

// innermost unwraps the built-in serdes that pass on another's bytes. pkg is empty for a user's serde.
func innermost(s any) (inner any, pkg string) {
	t := reflect.TypeOf(s)
	if t == nil {
		return nil, ""
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	module := strings.TrimSuffix(reflect.TypeFor[serde.Header]().PkgPath(), "serde")
	pkg, ours := strings.CutPrefix(t.PkgPath(), module)
	if !ours || !slices.Contains([]string{"serde", "serde/registry", "streams", "internal/dataflow/operator"}, pkg) {
		return s, ""
	}
	if wrapper, ok := s.(interface{ Unwrap() any }); ok {
		return innermost(wrapper.Unwrap())
	}
	return s, pkg
}
