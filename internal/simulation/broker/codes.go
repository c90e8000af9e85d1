package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Code is an error that a broker can give.
type Code struct {
	Err *kerr.Error
	// TopLevel says that it is for the whole reply, where that also has codes for its parts.
	TopLevel bool
}

func codes(errs ...*kerr.Error) (all []Code) {
	for _, err := range errs {
		all = append(all, Code{Err: err})
	}
	return all
}

var (
	ofLeader      = codes(kerr.UnknownTopicOrPartition, kerr.NotLeaderForPartition, kerr.KafkaStorageError)
	ofReader      = slices.Concat(ofLeader, codes(kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.OffsetNotAvailable, kerr.ReplicaNotAvailable))
	ofCoordinator = codes(kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator)
	ofTransaction = slices.Concat(ofCoordinator, codes(kerr.ConcurrentTransactions))
	ofCommit      = codes(kerr.RequestTimedOut, kerr.UnknownTopicOrPartition)
)

// Retriable lists the passing errors of each request that an app sends.
var Retriable = map[kmsg.Key][]Code{
	kmsg.Produce: slices.Concat(ofLeader, codes(kerr.CorruptMessage, kerr.LeaderNotAvailable, kerr.RequestTimedOut, kerr.NetworkException,
		kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.UnknownTopicID)),
	kmsg.Fetch: slices.Concat(ofReader, codes(kerr.UnknownTopicID, kerr.InconsistentTopicID),
		[]Code{{kerr.FetchSessionIDNotFound, true}, {kerr.InvalidFetchSessionEpoch, true}, {kerr.FetchSessionTopicIDError, true}}),
	kmsg.ListOffsets:        slices.Concat(ofReader, codes(kerr.LeaderNotAvailable, kerr.RequestTimedOut)),
	kmsg.Metadata:           codes(kerr.UnknownTopicOrPartition, kerr.LeaderNotAvailable, kerr.BrokerNotAvailable, kerr.ListenerNotFound),
	kmsg.FindCoordinator:    codes(kerr.CoordinatorNotAvailable),
	kmsg.JoinGroup:          ofCoordinator,
	kmsg.SyncGroup:          ofCoordinator,
	kmsg.Heartbeat:          ofCoordinator,
	kmsg.LeaveGroup:         ofCoordinator,
	kmsg.OffsetCommit:       slices.Concat(ofCoordinator, ofCommit),
	kmsg.OffsetFetch:        slices.Concat(ofCoordinator, codes(kerr.UnstableOffsetCommit)),
	kmsg.InitProducerID:     ofTransaction,
	kmsg.AddPartitionsToTxn: slices.Concat(ofTransaction, codes(kerr.UnknownTopicOrPartition)),
	kmsg.AddOffsetsToTxn:    ofTransaction,
	kmsg.TxnOffsetCommit:    slices.Concat(ofTransaction, ofCommit),
	kmsg.EndTxn:             ofTransaction,
	kmsg.CreateTopics:       codes(kerr.NotController, kerr.RequestTimedOut, kerr.ThrottlingQuotaExceeded),
	kmsg.DeleteRecords:      slices.Concat(ofLeader, codes(kerr.RequestTimedOut)),
	kmsg.DescribeConfigs:    codes(kerr.UnknownTopicOrPartition),
}
