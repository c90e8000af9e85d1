// Package manifest keeps an app's own record in Kafka, which outlives its group and every disk.
//
// The record is one compacted topic. Its first partition has the [Manifest], which the group's
// leader writes when something changes. Its second has the positions: a copy of each partition's
// last commit, which is read only once the group has lost its own.
//
// Each instance checks its topology against the manifest before it joins the group, so one that would misread
// state stops alone. It changes its disk only once the group has admitted it, and only an admitted leader
// writes the manifest. When no member has a task, the leader also checks what concerns the whole app before it
// grants any: that no store lacks its past, that no changelog is ahead of the offsets, and that no record
// waits in a topic that is no longer read.
package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// A reset tool that takes the topic for a changelog, as Java's does, deletes it with the state that
// it describes. So no position outlives such a reset.
const suffix = "-freshet.manifest-changelog"

// The topic's partitions, and their number.
const (
	manifestPartition = iota
	positionsPartition
	Partitions
)

// Topic names an app's record.
func Topic(applicationID string) string { return applicationID + suffix }

// Owner returns the app whose record the topic is, if it is one.
func Owner(topic string) (applicationID string, ok bool) { return strings.CutSuffix(topic, suffix) }

// IsTopic reports whether a topic is some app's record.
func IsTopic(topic string) bool { return strings.HasSuffix(topic, suffix) }

// version rises only with a change that an earlier release must not ignore.
const version = 1

// Manifest says what an app is made of. A later release may add fields, which this one carries along.
type Manifest struct {
	// Topology is the description of the topology that ran last. It is empty after a reset.
	Topology string `json:"topology"`
	// Stores has each store's part of that, by name. It outlasts the store, as its state does.
	Stores map[string]string `json:"stores"`
	// Topics are the internal topics that the app owns, whether it still uses them or not.
	Topics map[string]Owned `json:"topics"`
	// Inputs has the partition count that each input had when the app first read it. A topic that
	// began to match a pattern later is left out. What is not counted here is read from its start.
	Inputs map[string]int32 `json:"inputs"`
	// Routings says where the inputs' state is, and how their records reach it, where the counts do not.
	Routings graph.Routings `json:"routings,omitempty"`
	// Details has more of the stores, by name, for tools. It outlasts them too.
	Details map[string]Detail `json:"details,omitempty"`
	// Migrations has those that each store has had.
	Migrations layout.Histories `json:"migrations,omitempty"`
	// Revisions counts how often an internal topic's types have changed so that its records would be misread.
	Revisions map[string]int `json:"revisions,omitempty"`
	// Outline and Guarantee are those of the topology that ran last, for savepoints.
	Outline   *graph.Outline `json:"outline,omitempty"`
	Guarantee string         `json:"guarantee,omitempty"`
	// Restoring is the place of a savepoint whose restore has begun and not ended. The app must not run.
	Restoring string `json:"restoring,omitempty"`

	fields map[string]json.RawMessage // as they were read
}

// Owned describes an internal topic.
type Owned struct {
	// Store is set for a changelog.
	Store string `json:"store,omitempty"`
}

// Clone returns a copy with maps of its own, none of them nil. The manifest may be nil.
func (m *Manifest) Clone() *Manifest {
	c := &Manifest{Stores: map[string]string{}, Topics: map[string]Owned{}, Inputs: map[string]int32{}}
	c.Migrations, c.Revisions, c.Routings = layout.Histories{}, map[string]int{}, graph.Routings{}
	c.Details = map[string]Detail{}
	if m != nil {
		maps.Copy(c.Details, m.Details)
		maps.Copy(c.Routings, m.Routings)
		maps.Copy(c.Migrations, m.Migrations)
		maps.Copy(c.Revisions, m.Revisions)
		c.Topology, c.fields = m.Topology, m.fields
		c.Outline, c.Guarantee, c.Restoring = m.Outline, m.Guarantee, m.Restoring
		maps.Copy(c.Stores, m.Stores)
		maps.Copy(c.Topics, m.Topics)
		maps.Copy(c.Inputs, m.Inputs)
	}
	return c
}

// AfterReset returns what is still true once a reset has left only some of the internal topics.
func (m *Manifest) AfterReset(left func(topic string) bool) *Manifest {
	after := (&Manifest{Inputs: m.Inputs}).Clone()
	for name, t := range m.Topics {
		if !left(name) {
			continue
		}
		if after.Topics[name] = t; t.Store != "" {
			after.Stores[t.Store] = m.Stores[t.Store]
		}
		if d, detailed := m.Details[t.Store]; detailed {
			after.Details[t.Store] = d
		}
		if h, migrated := m.Migrations[t.Store]; migrated {
			after.Migrations[t.Store] = h
		}
	}
	return after
}

// CheckWhole fails if a restore has left the app half made. The manifest may be nil.
func (m *Manifest) CheckWhole() error {
	if m == nil || m.Restoring == "" {
		return nil
	}
	return fmt.Errorf("a restore of the savepoint in %q has begun and not ended, so the app's state is not whole: "+
		"wait for it, or run `freshet savepoint restore` again; or start over with `freshet reset`", m.Restoring)
}

// Equal reports whether two manifests say the same. Either may be nil.
func (m *Manifest) Equal(other *Manifest) bool {
	if m == nil || other == nil {
		return m == other
	}
	return string(m.encode()) == string(other.encode())
}

func (m *Manifest) encode() []byte {
	fields := map[string]json.RawMessage{}
	maps.Copy(fields, m.fields)
	// These can become empty again.
	delete(fields, "routings")
	delete(fields, "details")
	fields["version"] = fmt.Append(nil, version)
	// None of these can fail: the types are plain, and the raw fields have been parsed before.
	known, _ := json.Marshal(m)
	_ = json.Unmarshal(known, &fields)
	data, _ := json.Marshal(fields)
	return data
}

// UnreadableError is for a record that this release cannot use.
type UnreadableError struct{ topic, problem string }

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("the app's record in the topic %s %s, or delete that topic, which the next start writes anew", e.topic, e.problem)
}

func damaged(topic string, err error) error {
	return &UnreadableError{topic, fmt.Sprintf("cannot be read (%v): remove what has been written into it", err)}
}

func decode(topic string, data []byte) (*Manifest, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, damaged(topic, err)
	}
	if head.Version > version {
		return nil, &UnreadableError{topic, fmt.Sprintf("has version %d, from a newer release: run that release", head.Version)}
	}
	m := new(Manifest)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, damaged(topic, err)
	}
	return m, json.Unmarshal(data, &m.fields)
}
