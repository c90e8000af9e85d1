package group

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The broker keeps all members' subscriptions and assignments in one record, which by default may
// take a megabyte. So under CompactProtocol the envelopes leave out what would be repeated too often.

const (
	// recordLimit is a little under the default of message.max.bytes.
	recordLimit = 1_040_000
	// memberOverhead is about what the record has for a member besides its names and bytes: its host,
	// timeouts and lengths.
	memberOverhead = 72
	// fewTopicsBytes is the most that topics' names may take, for every member to send them.
	fewTopicsBytes = 256
)

// offer returns a join's protocols, the preferred one first.
//
// The broker expires the offsets of a topic that no member of a stable group names. A long list is left
// to the leader, which joins again with namesTopics before it lets the group become stable.
func offer(r Report, namesTopics bool, generation int32, t token) []kmsg.JoinGroupRequestProtocol {
	full := kmsg.JoinGroupRequestProtocol{Name: Protocol, Metadata: encodeReport(r, generation, t)}
	if r.CompactData == nil {
		return []kmsg.JoinGroupRequestProtocol{full}
	}
	compact := Report{UserData: r.CompactData}
	if namesTopics || len(strings.Join(r.Topics, "  ")) <= fewTopicsBytes {
		compact.Topics = r.Topics
	}
	return []kmsg.JoinGroupRequestProtocol{{Name: CompactProtocol, Metadata: encodeReport(compact, generation, t)}, full}
}

func isCompact(joined *kmsg.JoinGroupResponse) bool {
	return joined.Protocol != nil && *joined.Protocol == CompactProtocol
}

// leaderNamesTopics reports whether the leader has named its topics. Another's may be those of an
// instance that is about to be refused.
func leaderNamesTopics(joined *kmsg.JoinGroupResponse) bool {
	return slices.ContainsFunc(joined.Members, func(m kmsg.JoinGroupResponseMember) bool {
		if m.MemberID != joined.LeaderID {
			return false
		}
		peer, _, _ := decodePeer(m)
		return len(peer.Topics) > 0
	})
}

// encodeAssignments leaves out the partitions if the record has no room for them. Only tools read them.
func encodeAssignments(joined *kmsg.JoinGroupResponse, assignments map[string]Assignment, tokens map[string]token) []kmsg.SyncGroupRequestGroupAssignment {
	encode := func(withPartitions bool) []kmsg.SyncGroupRequestGroupAssignment {
		encoded := make([]kmsg.SyncGroupRequestGroupAssignment, len(joined.Members))
		for i, member := range joined.Members {
			a := assignments[member.MemberID]
			if !withPartitions {
				a.Partitions = nil
			}
			encoded[i].MemberID, encoded[i].MemberAssignment = member.MemberID, encodeAssignment(a, tokens[member.MemberID])
		}
		return encoded
	}
	if encoded := encode(true); recordSize(joined, encoded) <= recordLimit {
		return encoded
	}
	return encode(false)
}

// recordSize estimates the group's record. A member's ID starts with its client's, which is kept too.
func recordSize(joined *kmsg.JoinGroupResponse, assignments []kmsg.SyncGroupRequestGroupAssignment) (size int) {
	for _, m := range joined.Members {
		if size += memberOverhead + 2*len(m.MemberID) + len(m.ProtocolMetadata); m.InstanceID != nil {
			size += len(*m.InstanceID)
		}
	}
	for _, a := range assignments {
		size += len(a.MemberAssignment)
	}
	return size
}

// explainSize names the likely cause of a leader's failed sync. The broker's answer does not.
func explainSize(err error, joined *kmsg.JoinGroupResponse, assignments []kmsg.SyncGroupRequestGroupAssignment) error {
	size := recordSize(joined, assignments)
	if size <= recordLimit || !errors.Is(err, kerr.UnknownServerError) {
		return err
	}
	return fmt.Errorf("the record of its %d members takes about %d bytes: run fewer instances, or raise max.message.bytes of the topic __consumer_offsets: %w",
		len(joined.Members), size, err)
}
