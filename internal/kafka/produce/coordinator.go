package produce

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/codes"
)

// newEpoch takes a new epoch on a new session, which aborts whatever the transactional id has open.
func (p *Producer) newEpoch(ctx context.Context) error {
	t := &p.txn
	if t.known {
		// A new client fences everyone, so first make sure that we have no successor. An abort
		// checks the epoch, and is refused as an invalid state if nothing is open.
		err := p.sendEnd(ctx, p.control, false)
		if err != nil && !errors.Is(err, kerr.InvalidTxnState) {
			return err
		}
	}
	err := p.retry(ctx, "read the cluster's transaction version", func() (err error) {
		t.v2, err = p.supportsV2(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if err := p.findCoordinator(ctx); err != nil {
		return err
	}
	if err := p.renew(p.session.Load(), t.v2, errAborted); err != nil {
		return err
	}
	s := p.session.Load()
	t.known = false // whether or not an answer comes, the old epoch may be spent
	err = p.retry(ctx, "get a producer id", func() (err error) {
		t.id, t.epoch, err = s.client.ProducerID(ctx)
		return codes.From(kmsg.InitProducerID, err)
	})
	if err == nil {
		s.setIdentity(t.identity)
		t.known, t.phase = true, idle
		t.unanswered.Store(false)
	}
	return err
}

// findCoordinator waits for the transaction log, which the first such request makes the cluster create.
func (p *Producer) findCoordinator(ctx context.Context) error {
	var unavailableSince, checked time.Time
	return p.retry(ctx, "find the transaction coordinator", func() error {
		req := kmsg.NewPtrFindCoordinatorRequest()
		req.CoordinatorType, req.CoordinatorKeys = transactionCoordinator, []string{p.txnID}
		resp, err := req.RequestWith(ctx, p.control)
		if err == nil {
			err = codes.Err(kmsg.FindCoordinator, resp.ErrorCode)
		}
		if err == nil && len(resp.Coordinators) > 0 {
			err = codes.Err(kmsg.FindCoordinator, resp.Coordinators[0].ErrorCode)
		}
		if !errors.Is(err, kerr.CoordinatorNotAvailable) {
			unavailableSince = time.Time{}
			return err
		}
		if unavailableSince.IsZero() {
			unavailableSince = time.Now()
		}
		if time.Since(unavailableSince) >= startGrace && time.Since(checked) >= time.Second {
			checked = time.Now()
			if err := p.checkBrokerCount(ctx); err != nil {
				return err
			}
		}
		return fmt.Errorf("%w (if the cluster has fewer brokers than %s, %d by default, it cannot host the transaction log: %s)",
			err, replicationFactor, defaultReplication, lowerReplication)
	})
}

// supportsV2 reports whether the cluster has finalised KIP-890's transactions. It fails if the
// cluster has no transactions at all.
func (p *Producer) supportsV2(ctx context.Context) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "freshet", "1"
	resp, err := req.RequestWith(ctx, p.control)
	if err != nil {
		return false, err
	}
	if err := codes.Err(kmsg.ApiVersions, resp.ErrorCode); err != nil {
		return false, err
	}
	offered := make(map[kmsg.Key]int16, len(resp.ApiKeys))
	for _, api := range resp.ApiKeys {
		offered[kmsg.Key(api.ApiKey)] = api.MaxVersion
	}
	if err := p.checkVersions(offered); err != nil {
		return false, err
	}
	if offered[kmsg.Produce] < 12 || offered[kmsg.EndTxn] < 5 || offered[kmsg.TxnOffsetCommit] < 5 {
		return false, nil
	}
	for _, feature := range resp.FinalizedFeatures {
		if feature.Name == "transaction.version" {
			return feature.MaxVersionLevel >= 2, nil
		}
	}
	return false, nil
}

// sendEnd ends the transaction, and takes the next epoch if the client's version of the request gives one.
func (p *Producer) sendEnd(ctx context.Context, client *kgo.Client, commit bool) error {
	return p.retry(ctx, "end the transaction", func() error {
		req := kmsg.NewPtrEndTxnRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.txnID, p.txn.id, p.txn.epoch, commit
		resp, err := req.RequestWith(ctx, client)
		if err == nil {
			err = codes.Err(kmsg.EndTxn, resp.ErrorCode)
		}
		if err == nil && resp.Version >= 5 && resp.ProducerID >= 0 {
			p.txn.identity = identity{resp.ProducerID, resp.ProducerEpoch}
		}
		return err
	})
}

// unanswered is a client hook. It is set when a transactional request was written and got no
// reply, and so may yet take effect.
type unanswered struct{ atomic.Bool }

// OnBrokerE2E is the client's hook for each request.
func (u *unanswered) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	switch kmsg.Key(key) {
	case kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
		if e2e.Err() != nil && e2e.BytesWritten > 0 {
			u.Store(true)
		}
	default:
	}
}
