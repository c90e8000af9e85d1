package streams

import (
	"errors"
	"fmt"
	"time"

	"github.com/freshet-go/freshet/internal/base/codec"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/dataflow/operator"
	"github.com/freshet-go/freshet/internal/dataflow/store"
	"github.com/freshet-go/freshet/internal/dataflow/task"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/serde"
)

// JoinWindow says which records of two streams meet. Its durations must be whole milliseconds.
type JoinWindow struct {
	// A left record meets the right records from Before its time to After it, both included. One of
	// the two may be negative, for a window that lies wholly on the other side.
	Before, After time.Duration
	// Grace is how much longer records are kept, for partners that come out of order.
	Grace time.Duration
}

// retention returns how long a side keeps its records, in milliseconds.
func (w JoinWindow) retention() (int64, error) {
	size := w.Before.Milliseconds() + w.After.Milliseconds()
	err := errors.Join(checkWindowSpan("Before", w.Before, w.Before), checkWindowSpan("After", w.After, w.After), checkWindowSpan("Grace", w.Grace, 0))
	if err == nil && (size < 0 || size == 0 && w.Grace == 0) {
		err = fmt.Errorf("no records could meet in a window from %s before to %s after, with a grace period of %s: widen it", w.Before, w.After, w.Grace)
	}
	return size + w.Grace.Milliseconds(), err
}

// JoinStreams passes on what f makes of each pair of records, one from each stream, that have equal
// keys and are within the window of each other. Its time is the later of theirs. Records with a null
// key or value are dropped.
//
// Its stores and repartition topics have Java's names for a join of that name; see [Rename]. It
// takes [KeySerde], a [ValueSerde] for each side's type, [Partitions] and the options of stores.
//
// The newest records are indexed in memory, at 40 to 80 bytes each, which counts against
// statestore.cache.max.bytes. The index of the rest is on disk.
func JoinStreams[K, L, R, O any](left Stream[K, L], right Stream[K, R], name string, window JoinWindow, f func(K, L, R) (O, error), opts ...Option) Stream[K, O] {
	c, config := left.plain.call("JoinStreams", opts, f != nil), operator.StreamJoinConfig{Name: name}
	return Stream[K, O]{plain: joinStreams(c, left.plain, right.plain, window, config, operator.TypesOf[K, O](), innerJoiner(f))}
}

// LeftJoinStreams is [JoinStreams] that also passes on each left record with no partner: once event
// time has passed its window and grace period, or at once if its key is null.
func LeftJoinStreams[K, L, R, O any](left Stream[K, L], right Stream[K, R], name string, window JoinWindow, f func(K, L, serde.Optional[R]) (O, error), opts ...Option) Stream[K, O] {
	c, config := left.plain.call("LeftJoinStreams", opts, f != nil), operator.StreamJoinConfig{Name: name, LeftAlone: true}
	return Stream[K, O]{plain: joinStreams(c, left.plain, right.plain, window, config, operator.TypesOf[K, O](), leftJoiner(f))}
}

// OuterJoinStreams is [LeftJoinStreams] for the records of both sides.
func OuterJoinStreams[K, L, R, O any](left Stream[K, L], right Stream[K, R], name string, window JoinWindow, f func(K, serde.Optional[L], serde.Optional[R]) (O, error), opts ...Option) Stream[K, O] {
	c, config := left.plain.call("OuterJoinStreams", opts, f != nil), operator.StreamJoinConfig{Name: name, LeftAlone: true, RightAlone: true}
	return Stream[K, O]{plain: joinStreams(c, left.plain, right.plain, window, config, operator.TypesOf[K, O](), outerJoiner(f))}
}

// Rename replaces a name that a join derives from its own, for a store or an internal topic, as in
// Rename("paid-this-join-store", "KSTREAM-JOINTHIS-0000000004-store"). It is for taking over a Java
// app's topics. Leave out the application id, and a changelog's suffix.
//
// A join named X derives the names that Java gives it:
//
//   - Of streams: the stores X-this-join-store (left) and X-other-join-store (right), and the topics
//     X-left-repartition and X-right-repartition. The store of a side that can be absent has X-outer- in place
//     of X-. Left and outer joins add X-left-shared-join-store or X-outer-shared-join-store.
//   - Of a stream and a table: the topic X-repartition, which [RepartitionName] changes, and with [JoinGrace]
//     the store X-Buffer.
//   - By foreign key: the stores X and X-subscription-store, and the topics X-subscription-registration-topic
//     and X-subscription-response-topic.
func Rename(derived, name string) Option { return Option{"Rename(" + derived + ")", name} }

func renamed(c *call, derived string) string {
	if name, ok := option[string](c, Rename(derived, "").name); ok {
		return name
	}
	return derived
}

// sideSerde resolves the value serde of one of a join's sides, which tell theirs apart by type.
func sideSerde(c *call, inherited codec.Serde) codec.Serde {
	for i, o := range c.options {
		if o.name == "ValueSerde" && hasType(o.value, inherited.Type.SerdeType()) {
			inherited.Serde, c.used[i] = o.value, true
		}
	}
	return resolve(c, "ValueSerde", inherited)
}

func joinStreams(c *call, left, right *stream, w JoinWindow, config operator.StreamJoinConfig, types *operator.Types, f operator.RefJoiner) *stream {
	if !c.owns(right.port()) {
		return newStream(left.at, types)
	}
	retention, err := w.retention()
	if err != nil {
		c.fail("%w", err)
	}
	name := config.Name
	if err := graph.CheckName(name); err != nil {
		c.fail("the join's %w", err)
	}
	config.Before, config.After, config.Grace = w.Before.Milliseconds(), w.After.Milliseconds(), w.Grace.Milliseconds()
	// A side that stays where it is decides the keys' bytes, and so the other's partitions.
	key := left.key
	if key.Serde == nil || (left.rekeyed && !right.rekeyed && right.key.Serde != nil) {
		key = right.key
	}
	key = keySerde(c, key)
	left, leftSpec := joinInput(c, left, key, name+"-left-repartition", joinStoreName(name, "this", config.RightAlone), retention, config.After+config.Grace)
	right, rightSpec := joinInput(c, right, key, name+"-right-repartition", joinStoreName(name, "other", config.LeftAlone), retention, config.Before+config.Grace)
	specs, raw := []*layout.Spec{leftSpec, rightSpec}, codec.SerdeOf(serde.Bytes())
	if config.LeftAlone {
		kind := map[bool]string{false: "-left", true: "-outer"}[config.RightAlone]
		specs = append(specs, layout.Unmatched(renamed(c, name+kind+"-shared-join-store")))
		configureStore(c, specs[2], key, raw)
		specs[2].Sides = []*layout.Spec{rightSpec, leftSpec}
	}

	// The last node is made first, and has the operator. The two before it are its inputs.
	shared := func(op *task.Op, create func() operator.StreamJoin) operator.StreamJoin {
		return task.Shared(op.Task, "join "+leftSpec.Name, create)
	}
	l := add(c, name+" (left)", left.types.Records, func(op *task.Op, _ graph.Outputs) operator.RefSink { return shared(op, nil).Left }, left.at)
	r := add(c, name+" (right)", right.types.Records, func(op *task.Op, _ graph.Outputs) operator.RefSink { return shared(op, nil).Right }, right.at)
	l.node.WantsNullKeys, r.node.WantsNullKeys = config.LeftAlone, config.LeftAlone
	at := c.node(name, func(op *task.Op, out graph.Outputs) any {
		return shared(op, func() operator.StreamJoin {
			var parked *store.Store
			if config.LeftAlone {
				parked = store.Open(op, specs[2], store.Types{Key: raw, Value: raw, Entries: store.EntriesOf[[]byte]()})
			}
			lefts := store.Open(op, leftSpec, store.Types{Key: key, Value: left.value, Entries: left.types.Entries})
			rights := store.Open(op, rightSpec, store.Types{Key: key, Value: right.value, Entries: right.types.Entries})
			return operator.JoinStreams(op, config, lefts, rights, parked, f, types.Value, types.Records.Next(out))
		})
	}, l, r)
	if config.LeftAlone {
		at.node.Hold(max(config.Before, config.After)+config.Grace+1, config.Grace)
	}
	owns(at, specs...)
	c.b.graph.Copartition(at.node)
	return &stream{at: at, types: types, key: key, value: inherit(types.Value, left.value)}
}

func joinStoreName(name, side string, outer bool) string {
	if outer {
		side = "outer-" + side
	}
	return name + "-" + side + "-join-store"
}

// joinInput repartitions one side if need be, and describes its store.
func joinInput(c *call, s *stream, key codec.Serde, topic, name string, retention, reach int64) (*stream, *layout.Spec) {
	if s = s.with(key, sideSerde(c, s.value)); s.rekeyed {
		s = s.repartition(c, renamed(c, topic))
	}
	spec := layout.JoinWindow(renamed(c, name), retention, reach)
	if configureStore(c, spec, s.key, s.value); !spec.NoChangelog {
		spec.TopicConfig["cleanup.policy"] = "delete" // Java's keys can repeat, so compaction would lose records.
	}
	migrateStore(c, spec, s.value, true)
	return s, spec
}
