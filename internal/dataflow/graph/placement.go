package graph

import (
	"context"
	"sync"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/task"
)

// Meetings returns the arguments of each call of Copartition. The first node of each is the
// operator in which keys meet.
func (g *Graph) Meetings() [][]*Node { return g.copartitioned }

// Keyed is a record's key as its topic has it.
type Keyed struct {
	record.Position
	Key []byte
}

// Probe judges a sample of a source's records before any is processed. It returns an error if their
// keys cannot meet those that they must. Probes under one plan share what they have seen.
type Probe func(ctx context.Context, applicationID string, p *Plan, sample []Keyed) error

// Shared returns the one value for that key which the plan's tasks and probes share within an
// instance, made on first use. The value must be safe for concurrent use.
func Shared[T any](p *Plan, key any, create func() T) T {
	v, _ := p.shared.LoadOrStore(key, sync.OnceValue(create))
	return v.(func() T)()
}

const planName = "plan"

func (p *Plan) showTo(t *task.Task) { task.Shared(t, planName, func() *Plan { return p }) }

// PlanOf returns the plan under which NewTask made a task.
func PlanOf(t *task.Task) *Plan { return task.Shared[*Plan](t, planName, nil) }
