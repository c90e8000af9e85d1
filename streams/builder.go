package streams

import (
	"errors"
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"

	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Builder collects a topology. It is not safe for concurrent use.
type Builder struct {
	graph  *graph.Graph
	serdes map[reflect.Type]any
	json   bool // for structs that are not in serdes
	// stores maps the spec in a processor store's handle to this topology's copy.
	stores    map[*layout.Spec]*layout.Spec
	calls     []*call
	placement *placement
	built     bool
}

// NewBuilder starts a topology. It takes [DefaultSerde] options, [DefaultJSON], [ErrorPolicy] and [IdleTimeout].
func NewBuilder(opts ...Option) *Builder {
	b := &Builder{graph: new(graph.Graph), serdes: builtinSerdes(), stores: map[*layout.Spec]*layout.Spec{}, placement: newPlacement()}
	c := b.call("NewBuilder", opts)
	b.graph.IdleTimeout = timeSpan(c, "IdleTimeout").Milliseconds()
	b.graph.Decide, b.json = errorPolicy(c), flag(c, "DefaultJSON")
	for _, given := range all[map[reflect.Type]any](c, "DefaultSerde") {
		for t, s := range given {
			b.serdes[t] = s
		}
	}
	return b
}

// Build checks the topology and returns it, or every mistake in it, each with its file and line.
// The builder cannot be added to afterwards.
func (b *Builder) Build() (*Topology, error) {
	var errs []error
	for _, c := range b.calls {
		errs = append(errs, c.finish()...)
	}
	if !b.built || len(errs) > 0 {
		errs = append(errs, b.graph.Finish()...)
		errs = append(errs, b.placement.arrange(b.graph)...)
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	if !b.built {
		b.placement.outline(b.graph)
	}
	b.built = true
	return &Topology{bridge.NewTopology(b.graph, publicError), b.placement}, nil
}

// call is one use of the DSL: where it is, its options, and what is wrong with it.
type call struct {
	b          *Builder // nil for a call that is no part of a topology
	kind, site string
	options    []Option
	used       []bool
	errs       []error
}

func newCall(kind string, opts []Option) *call {
	return &call{kind: kind, site: callSite(), options: opts, used: make([]bool, len(opts))}
}

func (b *Builder) call(kind string, opts []Option) *call {
	c := newCall(kind, opts)
	if b == nil {
		panic(fmt.Sprintf("streams: %s: %s on a stream or table that no Builder made", c.site, kind))
	}
	if b.built {
		panic(fmt.Sprintf("streams: %s: %s after Build", c.site, kind))
	}
	c.b, b.calls = b, append(b.calls, c)
	return c
}

// callSite returns the file and line of the nearest caller outside this package, and outside those
// below it that make calls for their users.
func callSite() string {
	pcs := make([]uintptr, 16)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	own, more := frames.Next()
	frame := own
	for more && strings.TrimSuffix(strings.TrimSuffix(path.Dir(frame.File), "/debezium"), "/sketch") == path.Dir(own.File) && !strings.HasSuffix(frame.File, "_test.go") {
		frame, more = frames.Next()
	}
	return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
}

func (c *call) fail(format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf("%s: %s: %w", c.site, c.kind, fmt.Errorf(format, args...)))
}

// need reports a missing callback.
func (c *call) need(present bool) {
	if !present {
		c.fail("a function is nil")
	}
}

// finish returns the call's mistakes. An option that nothing has read is one.
func (c *call) finish() []error {
	for i, used := range c.used {
		if !used && c.options[i].name != "" {
			c.fail("the option %s has no meaning here", c.options[i].name)
		}
		c.used[i] = true
	}
	return c.errs
}
