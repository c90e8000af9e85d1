package codes

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// defaults has every code once, under what it calls for unless its request has an exception.
var defaults = map[Action][]*kerr.Error{
	Retry: {
		kerr.CorruptMessage, kerr.RequestTimedOut, kerr.NetworkException, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend,
		kerr.CoordinatorLoadInProgress, kerr.ConcurrentTransactions, kerr.UnstableOffsetCommit, kerr.ThrottlingQuotaExceeded,
		kerr.OffsetNotAvailable, kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch, kerr.FetchSessionTopicIDError,
		kerr.ShareSessionLimitReached, kerr.ElectionNotNeeded,
	},
	Refresh: {
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InconsistentTopicID, kerr.LeaderNotAvailable,
		kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.PreferredLeaderNotAvailable,
		kerr.EligibleLeadersNotAvailable, kerr.ReplicaNotAvailable, kerr.BrokerNotAvailable, kerr.ListenerNotFound,
		kerr.KafkaStorageError, kerr.CoordinatorNotAvailable, kerr.NotCoordinator, kerr.NotController, kerr.RebootstrapRequired,
	},
	Rejoin: {
		kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.MemberIDRequired,
	},
	JoinAnew: {
		kerr.UnknownMemberID, kerr.StaleMemberEpoch, kerr.FencedMemberEpoch,
	},
	Abort: {
		kerr.TransactionAbortable, kerr.OperationNotAttempted,
	},
	NewProducer: {
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState,
	},
	RollBack: {
		kerr.UnknownServerError, kerr.OffsetOutOfRange, kerr.OutOfOrderSequenceNumber, kerr.DuplicateSequenceNumber,
		kerr.UnknownProducerID, kerr.TransactionCoordinatorFenced,
	},
	BadRecord: {
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp,
	},
	Denied: {
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState, kerr.TopicAuthorizationFailed,
		kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	},
	Stop: {
		// The request or a setting is at fault.
		kerr.InvalidRequest, kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat, kerr.UnsupportedCompressionType,
		kerr.InvalidFetchSize, kerr.InvalidRequiredAcks, kerr.InvalidTransactionTimeout, kerr.OffsetMetadataTooLarge,
		kerr.InvalidCommitOffsetSize,
		// The group is not one that this member can be in.
		kerr.InconsistentGroupProtocol, kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.GroupIDNotFound, kerr.GroupMaxSizeReached,
		kerr.FencedInstanceID,
		// A topic cannot be made or changed so.
		kerr.InvalidTopicException, kerr.TopicAlreadyExists, kerr.InvalidPartitions, kerr.InvalidReplicationFactor,
		kerr.InvalidReplicaAssignment, kerr.InvalidConfig, kerr.PolicyViolation, kerr.TopicDeletionDisabled,
		// These answer requests that Freshet does not send.
		kerr.StaleControllerEpoch, kerr.SecurityDisabled, kerr.LogDirNotFound, kerr.ReassignmentInProgress,
		kerr.DelegationTokenAuthDisabled, kerr.DelegationTokenNotFound, kerr.DelegationTokenOwnerMismatch,
		kerr.DelegationTokenRequestNotAllowed, kerr.DelegationTokenAuthorizationFailed, kerr.DelegationTokenExpired,
		kerr.InvalidPrincipalType, kerr.NonEmptyGroup, kerr.StaleBrokerEpoch, kerr.NoReassignmentInProgress,
		kerr.GroupSubscribedToTopic, kerr.ResourceNotFound, kerr.DuplicateResource, kerr.UnacceptableCredential,
		kerr.InconsistentVoterSet, kerr.InvalidUpdateVersion, kerr.FeatureUpdateFailed, kerr.PrincipalDeserializationFailure,
		kerr.SnapshotNotFound, kerr.PositionOutOfRange, kerr.DuplicateBrokerRegistration, kerr.BrokerIDNotRegistered,
		kerr.InconsistentClusterID, kerr.TransactionalIDNotFound, kerr.IneligibleReplica, kerr.NewLeaderElected,
		kerr.OffsetMovedToTieredStorage, kerr.UnreleasedInstanceID, kerr.UnsupportedAssignor, kerr.MismatchedEndpointType,
		kerr.UnsupportedEndpointType, kerr.UnknownControllerID, kerr.UnknownSubscriptionID, kerr.TelemetryTooLarge,
		kerr.InvalidRegistration, kerr.InvalidRecordState, kerr.ShareSessionNotFound, kerr.InvalidShareSessionEpoch,
		kerr.FencedStateEpoch, kerr.InvalidVoterKey, kerr.DuplicateVoter, kerr.VoterNotFound, kerr.InvalidRegularExpression,
		kerr.StreamsInvalidTopology, kerr.StreamsInvalidTopologyEpoch, kerr.StreamsTopologyFenced, kerr.GroupDeletionFailed,
		kerr.StreamsTopologyDescriptionUpdateFailed, kerr.ControllerIDNotRegistered,
	},
}

// exceptions has every request that Freshet sends, itself or through franz-go.
var exceptions = map[kmsg.Key]map[*kerr.Error]Action{
	kmsg.ApiVersions:      nil,
	kmsg.SASLHandshake:    nil,
	kmsg.SASLAuthenticate: nil,
	kmsg.Metadata:         {kerr.UnknownServerError: Refresh},
	kmsg.FindCoordinator:  nil,

	// A corrupt batch was damaged on its way to the broker, or else on the broker's disk.
	kmsg.Produce:     {kerr.CorruptMessage: RollBack, kerr.DuplicateSequenceNumber: Accept},
	kmsg.Fetch:       {kerr.CorruptMessage: Stop, kerr.UnknownServerError: Refresh},
	kmsg.ListOffsets: nil,

	// A coordinator has no better code for a group whose record is too large to store.
	kmsg.JoinGroup:  {kerr.UnknownServerError: Stop},
	kmsg.SyncGroup:  {kerr.UnknownServerError: Stop},
	kmsg.Heartbeat:  {kerr.IllegalGeneration: JoinAnew, kerr.GroupIDNotFound: JoinAnew},
	kmsg.LeaveGroup: {kerr.UnknownMemberID: Accept, kerr.GroupIDNotFound: Accept},
	// It is the coordinator that has yet to hear of a topic, and no other broker can stand in for it.
	kmsg.OffsetCommit: {kerr.UnknownTopicOrPartition: Retry, kerr.UnknownTopicID: Retry, kerr.GroupIDNotFound: JoinAnew},
	kmsg.OffsetFetch:  {kerr.UnknownTopicOrPartition: Retry, kerr.UnknownTopicID: Retry, kerr.GroupIDNotFound: Accept},

	kmsg.InitProducerID:     nil,
	kmsg.AddPartitionsToTxn: nil,
	kmsg.AddOffsetsToTxn:    nil,
	kmsg.TxnOffsetCommit:    {kerr.UnknownTopicOrPartition: Retry, kerr.UnknownTopicID: Retry, kerr.GroupIDNotFound: JoinAnew},
	kmsg.EndTxn:             nil,

	// A broker's plug-in that refuses one of these by throwing gives UNKNOWN_SERVER_ERROR each time.
	kmsg.CreateTopics:            {kerr.UnknownServerError: Stop, kerr.TopicAlreadyExists: Accept},
	kmsg.DeleteTopics:            {kerr.UnknownServerError: Stop, kerr.UnknownTopicOrPartition: Accept},
	kmsg.DescribeConfigs:         {kerr.UnknownServerError: Stop, kerr.UnknownTopicOrPartition: Accept, kerr.TopicAuthorizationFailed: Accept},
	kmsg.IncrementalAlterConfigs: {kerr.UnknownServerError: Stop},
	kmsg.DeleteRecords:           nil,
	kmsg.DescribeGroups:          {kerr.GroupIDNotFound: Accept},
	kmsg.ListGroups:              nil,
}
