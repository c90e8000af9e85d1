package produce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

const (
	transactionLog    = "__transaction_state"
	replicationFactor = "transaction.state.log.replication.factor"
	// transactionCoordinator is a type of coordinator in a FindCoordinator request.
	transactionCoordinator = 1
	// defaultReplication is Kafka's default for replicationFactor.
	defaultReplication = 3
	// startGrace is how long a cluster may lack the brokers for its transaction log, since those of
	// a new one do not all start at once.
	startGrace = 5 * time.Second

	lowerReplication = "lower " + replicationFactor + " and transaction.state.log.min.isr on the brokers"
	upgradeBrokers   = "use brokers of Kafka 2.5 or later"
)

// refusal returns an ErrNoTransactions. An app has a second way out, which a standalone producer lacks.
func (p *Producer) refusal(cause error, fix string) error {
	if p.appID != "" {
		fix += ", or set " + config.ProcessingGuarantee + "=" + config.AtLeastOnce
	}
	return fmt.Errorf("%w: %w; %s", ErrNoTransactions, cause, fix)
}

// explainRefusal turns a code that rules transactions out into an ErrNoTransactions. It returns
// any other error unchanged.
func (p *Producer) explainRefusal(err error) error {
	switch {
	case p.txnID == "" || errors.Is(err, ErrNoTransactions):
		return err
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed) && p.appID != "":
		return p.refusal(err, fmt.Sprintf("grant Write on the transactional ids with the prefix %q", p.appID+"-"))
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return p.refusal(err, fmt.Sprintf("grant Write on the transactional id %q", p.txnID))
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return p.refusal(err, "grant IdempotentWrite on the cluster")
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		return p.refusal(fmt.Errorf("a timeout of %d ms is above the brokers' transaction.max.timeout.ms: %w", p.txnTimeout.Milliseconds(), err),
			"raise that setting, or lower "+config.TransactionTimeoutMs)
	case conn.IsAny(err, kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat):
		return p.refusal(err, upgradeBrokers)
	}
	return err
}

// checkVersions refuses a broker that lacks a request which transactions need.
func (p *Producer) checkVersions(offered map[kmsg.Key]int16) error {
	type need struct {
		key     kmsg.Key
		version int16
	}
	needs := []need{{kmsg.InitProducerID, 0}, {kmsg.EndTxn, 0}}
	if p.appID != "" {
		needs = append(needs, need{kmsg.TxnOffsetCommit, 3}) // the first that the group's generation fences
	}
	for _, n := range needs {
		if version, ok := offered[n.key]; !ok || version < n.version {
			return p.refusal(fmt.Errorf("the brokers do not offer %s requests of version %d or later", n.key.Name(), n.version), upgradeBrokers)
		}
	}
	return nil
}

// checkBrokerCount refuses a cluster that has no transaction log, and too few brokers to create
// one. It returns nil unless the brokers say so, since a coordinator that is away gives the same code.
func (p *Producer) checkBrokerCount(ctx context.Context) error {
	metadata, err := conn.FetchMetadata(ctx, p.control, conn.MetadataQuery{Topics: []string{transactionLog}})
	if err != nil || len(metadata.Brokers) == 0 {
		return nil
	}
	hidden := errors.Is(metadata.Topics[transactionLog].Err, kerr.TopicAuthorizationFailed)
	if !hidden && !errors.Is(metadata.Topics[transactionLog].Err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	replicas, err := p.describeSetting(ctx, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(metadata.Brokers[0])), replicationFactor)
	setting := fmt.Sprintf("%s=%d", replicationFactor, replicas)
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		replicas, setting = defaultReplication, fmt.Sprintf("%s, which is %d by default,", replicationFactor, defaultReplication)
	}
	if replicas <= len(metadata.Brokers) || hidden && p.mayBeOutage(ctx) {
		return nil
	}
	return p.refusal(fmt.Errorf("it cannot create the topic %s, since %s needs more brokers than the %d that it has",
		transactionLog, setting, len(metadata.Brokers)), "add brokers, or "+lowerReplication)
}

// mayBeOutage stands in for a look at a transaction log that this user may not describe. It reports
// whether a broker is away, as the replicas of other topics show, or other ids have a coordinator.
func (p *Producer) mayBeOutage(ctx context.Context) bool {
	metadata, err := conn.FetchMetadata(ctx, p.control, conn.MetadataQuery{All: true})
	if err != nil || metadata.BrokerAway {
		return true
	}
	const otherIDs = 32 // which fall into most of the log's partitions
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorType = transactionCoordinator
	for i := range otherIDs {
		req.CoordinatorKeys = append(req.CoordinatorKeys, p.txnID+"-"+strconv.Itoa(i))
	}
	resp, err := req.RequestWith(ctx, p.control)
	return err != nil || slices.ContainsFunc(resp.Coordinators, func(c kmsg.FindCoordinatorResponseCoordinator) bool { return c.ErrorCode == 0 })
}
