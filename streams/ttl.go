package streams

import (
	"time"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// TimeToLive deletes a row once its task's stream time is that far past the row's time, which is
// that of the record that wrote it, or for an aggregate, of its latest record. So it goes by event
// time: reading a row does not prolong it, and nothing expires while no records come, unless the
// topology has an [IdleTimeout]. Behind a repartition it also waits for the watermark.
//
// The delete is like any other: it reaches the changelog and the operators downstream, at the time
// of expiry. It applies to [NewStore], and to a table with a store but no windows or versions.
//
// Build refuses it with [SourceAsChangelog], and for global stores and aggregates of a grouped table. Rows are
// deleted before the record that makes them due is processed, and one that is written already expired is
// deleted at once. A row that only waits for the watermark is hidden from the lookups that come after its
// expiry. Adding or removing the option rebuilds the local copy from the changelog, and is refused for a store
// that has none. Rows that are already too old are then deleted at the next record, and queries can see them
// until then.
func TimeToLive(d time.Duration) Option { return Option{"TimeToLive", d} }

// expiringSpec applies TimeToLive to the spec of a key-value store.
func expiringSpec(c *call, spec *layout.Spec) *layout.Spec {
	if ttl, ok := option[time.Duration](c, "TimeToLive"); ok {
		spec.SetTTL(positiveMillis(c, "TimeToLive", ttl))
	}
	return spec
}

func positiveMillis(c *call, what string, d time.Duration) int64 {
	if d < time.Millisecond || d%time.Millisecond != 0 {
		c.fail("%s is %s, but must be a whole number of milliseconds, at least 1", what, d)
	}
	return d.Milliseconds()
}

// openWithTask starts a store's expiry with its task, whenever the processor may open it.
func (h *handle) openWithTask(p port, spec *layout.Spec) {
	if create := p.node.Make; spec.TTL > 0 {
		p.node.Make = func(op *task.Op, out graph.Outputs) any {
			store.Open(op, spec, h.types)
			return create(op, out)
		}
	}
}
