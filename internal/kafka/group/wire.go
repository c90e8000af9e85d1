package group

import (
	"cmp"
	"crypto/rand"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

const (
	protocolType = "consumer"
	// wireVersion is the first version of the consumer protocol that carries the generation.
	wireVersion = 2
)

// token identifies one Report. It follows the subscription's last field, where other readers ignore
// it, and the leader echoes it after the assignment's.
//
// It does two jobs. A follower that rejoins with the same bytes as before starts no rebalance, and
// the token makes them differ. And the broker may answer a join with an old assignment, as it does
// for a restarted static member; the echo shows that.
type token [8]byte

func newToken() (t token) {
	_, _ = rand.Read(t[:]) // never fails
	return t
}

func splitToken(data []byte) (rest []byte, t token) {
	at := max(len(data)-len(t), 0)
	copy(t[:], data[at:])
	return data[:at], t
}

func encodeReport(r Report, generation int32, t token) []byte {
	meta := kmsg.ConsumerMemberMetadata{Version: wireVersion, Topics: r.Topics, UserData: r.UserData, Generation: generation}
	topics, partitions := conn.ByTopic(r.Owned)
	for _, topic := range topics {
		meta.OwnedPartitions = append(meta.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: partitions[topic]})
	}
	return append(meta.AppendTo(nil), t[:]...)
}

func decodePeer(m kmsg.JoinGroupResponseMember) (Peer, token, error) {
	data, t := splitToken(m.ProtocolMetadata)
	meta := kmsg.NewConsumerMemberMetadata()
	if err := meta.ReadFrom(data); err != nil {
		return Peer{}, t, fmt.Errorf("member %q joined with a subscription that is not Freshet's: %w", m.MemberID, err)
	}
	peer := Peer{
		MemberID:   m.MemberID,
		InstanceID: *cmp.Or(m.InstanceID, new(string)),
		Report:     Report{Topics: meta.Topics, UserData: meta.UserData},
		Generation: meta.Generation,
	}
	for _, owned := range meta.OwnedPartitions {
		peer.Owned = appendPartitions(peer.Owned, owned.Topic, owned.Partitions)
	}
	return peer, t, nil
}

func encodeAssignment(a Assignment, t token) []byte {
	wire := kmsg.ConsumerMemberAssignment{Version: wireVersion, UserData: a.UserData}
	topics, partitions := conn.ByTopic(a.Partitions)
	for _, topic := range topics {
		wire.Topics = append(wire.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: partitions[topic]})
	}
	return append(wire.AppendTo(nil), t[:]...)
}

// decodeAssignment reports false unless data answers the report with the given token.
func decodeAssignment(data []byte, want token) (Assignment, bool) {
	data, t := splitToken(data)
	var wire kmsg.ConsumerMemberAssignment
	if t != want || wire.ReadFrom(data) != nil {
		return Assignment{}, false
	}
	a := Assignment{UserData: wire.UserData}
	for _, topic := range wire.Topics {
		a.Partitions = appendPartitions(a.Partitions, topic.Topic, topic.Partitions)
	}
	return a, true
}

func appendPartitions(tps []record.TopicPartition, topic string, partitions []int32) []record.TopicPartition {
	for _, p := range partitions {
		tps = append(tps, record.TopicPartition{Topic: topic, Partition: p})
	}
	return tps
}
