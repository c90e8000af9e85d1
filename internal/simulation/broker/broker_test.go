package broker

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryRetriableCodeIsGiven(t *testing.T) {
	// These answer only elections and share groups, which an app has no part in.
	given := codes(kerr.PreferredLeaderNotAvailable, kerr.EligibleLeadersNotAvailable, kerr.ElectionNotNeeded, kerr.ShareSessionLimitReached)
	for _, ofRequest := range Retriable {
		given = append(given, ofRequest...)
	}
	for number := range int16(256) {
		if err := kerr.TypedErrorForCode(number); err != nil && err.Retriable {
			assert.True(t, slices.ContainsFunc(given, func(c Code) bool { return c.Err == err }), err.Message)
		}
	}
}

// session has one transactional id and one group, which share a name and so a coordinator.
type session struct{ *Conn }

const name = "app"

func inBubble(t *testing.T, test func(*testing.T, session)) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New(false)
		require.NoError(t, err)
		defer c.Close()
		require.NoError(t, c.CreateTopic("in", 2, nil))
		s := session{c.Connect(c.CoordinatorFor(name))}
		defer s.Close()
		test(t, s)
	})
}

func (s session) init(id int64, epoch int16) *kmsg.InitProducerIDResponse {
	req := &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: new(name), TransactionTimeoutMillis: 10_000, ProducerID: id, ProducerEpoch: epoch}
	return s.Do(newRequest(req)).Body().(*kmsg.InitProducerIDResponse)
}

func (s session) sendOffset(t *testing.T, id int64, epoch int16, offset int64) {
	req := &kmsg.TxnOffsetCommitRequest{Version: 5, TransactionalID: name, Group: name, Generation: -1, ProducerID: id, ProducerEpoch: epoch,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "in", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}}}
	require.Zero(t, s.Do(newRequest(req)).Body().(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
}

func endTxn(id int64, epoch int16, commit bool) *Request {
	return newRequest(&kmsg.EndTxnRequest{Version: 5, TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Commit: commit})
}

func (s session) stableOffsets() []kmsg.OffsetFetchResponseGroupTopicPartition {
	req := &kmsg.OffsetFetchRequest{Version: 8, RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{
		{Group: name, MemberEpoch: -1, Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "in", Partitions: []int32{0, 1}}}}}}
	return s.Do(newRequest(req)).Body().(*kmsg.OffsetFetchResponse).Groups[0].Topics[0].Partitions
}

func TestAFencedProducerStaysFenced(t *testing.T) {
	inBubble(t, func(t *testing.T, s session) {
		old := s.init(-1, -1)
		s.init(-1, -1)
		abort := s.Do(endTxn(old.ProducerID, old.ProducerEpoch, false)).Body().(*kmsg.EndTxnResponse)
		assert.Equal(t, kerr.ProducerFenced.Code, abort.ErrorCode)
		assert.Equal(t, kerr.ProducerFenced.Code, s.init(old.ProducerID, old.ProducerEpoch).ErrorCode)
	})
}

func TestASlowCommitHoldsUpOnlyItsOwnPartitionsAndProducer(t *testing.T) {
	inBubble(t, func(t *testing.T, s session) {
		id := s.init(-1, -1).ProducerID
		s.sendOffset(t, id, 0, 5)
		s.Do(endTxn(id, 0, true))
		s.sendOffset(t, id, 1, 7)
		_, ok := s.CommitSlowly(endTxn(id, 1, true), time.Minute)
		assert.False(t, ok, "the transaction would time out first")
		_, ok = s.CommitSlowly(endTxn(id, 1, true), time.Second)
		require.True(t, ok)

		offsets := s.stableOffsets()
		assert.Equal(t, kerr.UnstableOffsetCommit.Code, offsets[0].ErrorCode)
		assert.Zero(t, offsets[1].ErrorCode)
		assert.Equal(t, kerr.ConcurrentTransactions.Code, s.init(-1, -1).ErrorCode)

		time.Sleep(2 * time.Second)
		assert.EqualValues(t, 7, s.stableOffsets()[0].Offset)
	})
}
