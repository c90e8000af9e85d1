package group

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
)

var (
	someToken  = token{1, 2, 3, 4, 5, 6, 7, 8}
	somePlaces = []record.TopicPartition{{Topic: "t", Partition: 5}}
)

// These bytes are frozen: releases that share a group must read each other's.
func TestTheEnvelopesBytes(t *testing.T) {
	const topic, owned, data, tail = "00000001" + "000174", "00000001" + "00000005", "00000001" + "75", "0102030405060708"
	assert.Equal(t, "0002"+topic+data+topic+owned+"00000003"+tail,
		hex.EncodeToString(encodeReport(Report{Topics: []string{"t"}, Owned: somePlaces, UserData: []byte("u")}, 3, someToken)))
	assert.Equal(t, "0002"+topic+owned+data+tail,
		hex.EncodeToString(encodeAssignment(Assignment{Partitions: somePlaces, UserData: []byte("u")}, someToken)))
}

func TestALaterEnvelopeIsRead(t *testing.T) {
	later := func(fields []byte) []byte { return append(append(fields, "a later field"...), someToken[:]...) }
	subscription := kmsg.ConsumerMemberMetadata{Version: 9, UserData: []byte("u"), Rack: new("r")}
	peer, echo, err := decodePeer(kmsg.JoinGroupResponseMember{ProtocolMetadata: later(subscription.AppendTo(nil))})
	require.NoError(t, err)
	assert.Equal(t, someToken, echo)
	assert.Equal(t, "u", string(peer.UserData))

	assignment := kmsg.ConsumerMemberAssignment{Version: 9, UserData: []byte("u")}
	a, ok := decodeAssignment(later(assignment.AppendTo(nil)), someToken)
	assert.True(t, ok)
	assert.Equal(t, "u", string(a.UserData))
}
