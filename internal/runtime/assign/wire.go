package assign

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/freshet-go/freshet/internal/dataflow/graph"
)

// Version is the version of Claim and Grant that this release writes.
//
// Both are JSON objects. A later release may add fields, which this one ignores, and raises Version
// to say that it understands them. It must not change the meaning or type of an existing field, so
// that any two releases can share a group during a rolling deploy. The lines of Shape are compared
// as text, so their wording is frozen too.
const Version = 1

// Claim is what a member tells the group's leader when it joins.
type Claim struct {
	Version   int              `json:"version"`
	Process   string           `json:"process,omitempty"`
	Endpoint  string           `json:"endpoint,omitempty"`
	Rack      string           `json:"rack,omitempty"`
	Threads   int              `json:"threads,omitempty"`
	Active    []TaskID         `json:"active,omitempty"`
	Standby   []TaskID         `json:"standby,omitempty"`   // warm-ups too
	Positions map[TaskID]int64 `json:"positions,omitempty"` // sum of the changelog offsets held locally
	Shape     []string         `json:"shape,omitempty"`     // lines describing sources, stores and internal topics
	CaughtUp  []TaskID         `json:"caughtUp,omitempty"`  // followed within the acceptable lag, which Positions may trail
	// Digest stands for Shape in a compact claim, which has that only if it is short.
	Digest string `json:"digest,omitempty"`
	// Layout is a digest of the Routings under which it was granted the Active tasks.
	Layout string `json:"layout,omitempty"`
}

// Grant is the leader's answer to one member.
type Grant struct {
	Version int `json:"version"`
	Share
	Error      string           `json:"error,omitempty"`      // why this member cannot run
	Partitions map[string]int32 `json:"partitions,omitempty"` // each topic's count, as the leader saw it
	Hosts      []Host           `json:"hosts,omitempty"`

	// The rest is only in compact grants, which have Hosts only in a small group.

	Members int `json:"members,omitempty"` // how many have a share; 0 if the leader could not plan
	// Counts stands for the Partitions of the topics that the topology names, in the order of those names.
	Counts []int32 `json:"counts,omitempty"`
	// Shape is the running members', if Error is that this one's differs.
	Shape []string `json:"shape,omitempty"`
	// Routings has the inputs whose counts have changed.
	Routings graph.Routings `json:"routings,omitempty"`
	// Release says that partitions are to change tasks, so no member gets any until all have given theirs up.
	Release bool `json:"release,omitempty"`
}

// Host says where one member can be reached and what it holds.
type Host struct {
	Process  string   `json:"process,omitempty"`
	Endpoint string   `json:"endpoint,omitempty"`
	Active   []TaskID `json:"active,omitempty"`
	Standby  []TaskID `json:"standby,omitempty"`
}

// Name is how people are told of the instance: by its endpoint, or else the start of its process's ID.
func (h Host) Name() string {
	if h.Endpoint != "" {
		return h.Endpoint
	}
	return h.Process[:min(len(h.Process), 8)]
}

// Marshal encodes the claim. A zero Version is written as this release's.
func (c Claim) Marshal() []byte {
	if c.Version == 0 {
		c.Version = Version
	}
	data, _ := json.Marshal(c) // no field can fail
	return data
}

// Marshal encodes the grant. A zero Version is written as this release's.
func (g Grant) Marshal() []byte {
	if g.Version == 0 {
		g.Version = Version
	}
	data, _ := json.Marshal(g) // no field can fail
	return data
}

// ParseClaim decodes a claim of this or any later version.
func ParseClaim(data []byte) (Claim, error) {
	var c Claim
	if err := parse(data, &c, &c.Version); err != nil {
		return Claim{}, fmt.Errorf("not a Freshet member's claim: %w", err)
	}
	return c, nil
}

// ParseGrant decodes a grant of this or any later version.
func ParseGrant(data []byte) (Grant, error) {
	var g Grant
	if err := parse(data, &g, &g.Version); err != nil {
		return Grant{}, fmt.Errorf("not a Freshet leader's grant: %w", err)
	}
	return g, nil
}

func parse[T Claim | Grant](data []byte, into *T, version *int) error {
	data, err := inflate(data)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return err
	}
	if *version < 1 {
		return errors.New("it has no version")
	}
	return nil
}
