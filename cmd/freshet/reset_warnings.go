package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/dataflow/upgrade"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/storage/lineage"
)

// storeFates names an app's stores by what a reset does to them.
type storeFates struct {
	kept, emptied []string
	// unlogged have no changelog, and are kept only while no offset moves back.
	unlogged []string
}

// storeFates goes by the changelogs that are the app's, and by its record for the stores that have none.
func (r *reset) storeFates() (s storeFates) {
	for _, v := range r.verdicts {
		name := strings.TrimSuffix(strings.TrimPrefix(v.topic, r.id+"-"), "-changelog")
		switch another := v.fate == fateKeep && !slices.Contains(r.flags.keep, v.topic); {
		case another || !isChangelog(v.topic) || manifest.IsTopic(v.topic):
		case r.flags.keepState:
			s.kept = append(s.kept, name)
		case v.fate == fateDelete:
			s.emptied = append(s.emptied, name)
		case r.records.owns(v.topic):
			s.kept = append(s.kept, name)
		}
	}
	lines := r.records.manifest.Clone().Stores
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		switch store, _ := upgrade.ParseStore(lines[name]); {
		case store.Changelog != upgrade.NoChangelog:
		case r.flags.keepState:
			s.unlogged = append(s.unlogged, name)
		default:
			s.emptied = append(s.emptied, name)
		}
	}
	return s
}

// movement counts one topic's offsets, over its partitions.
type movement struct {
	again, skipped int64
	// unread are before where the app will start, and gone those of them that the topic no longer has.
	unread, gone int64
}

// warn says where the offsets and the stores would no longer fit each other.
func (r *reset) warn(ctx context.Context, stores storeFates) error {
	topics := r.readTopics()
	tps := partitionsOf(r.topics, topics)
	starts, err := r.cluster.Offsets(ctx, admin.Start, tps)
	if err != nil {
		return err
	}
	configs, err := r.cluster.TopicConfigs(ctx, topics...)
	if err != nil {
		return err
	}
	moves := map[string]movement{}
	for _, tp := range tps {
		from, committed := r.before[tp]
		m, to := moves[tp.Topic], from.Offset
		if r.moved[tp] {
			to = r.after[tp].Offset
		}
		if committed {
			m.again, m.skipped = m.again+max(0, from.Offset-to), m.skipped+max(0, to-from.Offset)
		}
		// What compaction has removed is replaced by later records.
		if m.unread += max(0, to-starts[tp]); !lineage.Configs(configs[tp.Topic]).CompactOnly() {
			m.unread, m.gone = m.unread+starts[tp], m.gone+starts[tp]
		}
		moves[tp.Topic] = m
	}
	for _, topic := range topics {
		for _, warning := range moves[topic].warnings(printable(topic), stores) {
			fmt.Fprintf(r.out, "\nWarning: %s\n", warning)
		}
	}
	return nil
}

func (m movement) warnings(topic string, stores storeFates) (all []string) {
	add := func(applies bool, names []string, format string, args ...any) {
		if applies && len(names) > 0 {
			all = append(all, fmt.Sprintf(format, args...)+" Stores: "+printable(strings.Join(names, ", "))+".")
		}
	}
	add(m.again > 0, stores.kept, "up to %d records of %s would be counted twice. They are read again, and the state that is kept already has them.", m.again, topic)
	add(m.again > 0, stores.unlogged, "state with no changelog would start empty, since %s moves back.", topic)
	add(m.skipped > 0, slices.Concat(stores.kept, stores.unlogged), "up to %d records of %s would never be counted. They are passed over, and the state that is kept lacks them.", m.skipped, topic)
	add(m.unread > m.gone, stores.emptied, "the state would start empty and never get up to %d earlier records of %s, which are not read again. "+
		"To keep it, add --keep-state; to rebuild it, move that topic to earliest.", m.unread-m.gone, topic)
	add(m.gone > 0, stores.emptied, "the state would start empty and cannot be rebuilt in full, since %s no longer has its first %d offsets. "+
		"To keep it, add --keep-state.", topic, m.gone)
	return all
}
