package produce

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/codes"
	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Group is the group that offsets are committed for, and the member that read them. Without a
// MemberID the broker cannot refuse a member that has lost its partitions.
type Group struct {
	ID, MemberID, InstanceID string
	Generation               int32
}

// SendOffsets adds a group's offsets to the open transaction. After a failure the transaction
// cannot commit, except that kerr.IllegalGeneration and kerr.RebalanceInProgress are made good by a
// later call for the same group that succeeds.
func (p *Producer) SendOffsets(ctx context.Context, g Group, offsets map[record.TopicPartition]record.Commit) error {
	return p.exclusively(ctx, "send offsets", func(ctx context.Context) error {
		t := &p.txn
		switch t.phase {
		case needsInit, idle:
			return errNoTransaction
		case abortOnly:
			return ErrMustAbort
		case active:
		}
		if len(offsets) == 0 {
			return nil
		}
		err := p.commitOffsets(ctx, p.session.Load(), g, offsets)
		if err != nil {
			err = fmt.Errorf("offsets of group %q: %w", g.ID, err)
			if !codes.CallsFor(err, codes.Rejoin) {
				p.fail(err)
			}
		}
		if t.groups == nil {
			t.groups = map[string]error{}
		}
		t.groups[g.ID] = err
		return err
	})
}

func (p *Producer) commitOffsets(ctx context.Context, s *session, g Group, offsets map[record.TopicPartition]record.Commit) error {
	if g.ID == "" {
		return errors.New("the group has no ID")
	}
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	t := &p.txn
	if !t.v2 {
		err := p.retry(ctx, "add the group to the transaction", func() error {
			req := kmsg.NewPtrAddOffsetsToTxnRequest()
			req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.txnID, t.id, t.epoch, g.ID
			resp, err := req.RequestWith(ctx, s.client)
			if err != nil {
				return err
			}
			return codes.Err(kmsg.AddOffsetsToTxn, resp.ErrorCode)
		})
		if err != nil {
			return err
		}
	}
	return p.retry(ctx, "commit in the transaction", func() error {
		resp, err := p.offsetRequest(g, offsets).RequestWith(ctx, s.client)
		if err != nil {
			return err
		}
		return offsetErrors(resp, len(offsets))
	})
}

func (p *Producer) offsetRequest(g Group, offsets map[record.TopicPartition]record.Commit) *kmsg.TxnOffsetCommitRequest {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.txnID, p.txn.id, p.txn.epoch, g.ID
	if g.MemberID != "" {
		req.MemberID, req.Generation = g.MemberID, g.Generation
	}
	if g.InstanceID != "" {
		req.InstanceID = &g.InstanceID
	}
	index := map[string]int{}
	for tp, commit := range offsets {
		i, ok := index[tp.Topic]
		if !ok {
			i, index[tp.Topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: tp.Topic})
		}
		partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset, partition.LeaderEpoch, partition.Metadata = tp.Partition, commit.Offset, commit.Epoch.Wire(), &commit.Metadata
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, partition)
	}
	return req
}

// offsetErrors returns a partition's error, preferring one that a retry cannot cure.
func offsetErrors(resp *kmsg.TxnOffsetCommitResponse, asked int) error {
	var worst error
	answered := 0
	for _, topic := range resp.Topics {
		for _, partition := range topic.Partitions {
			answered++
			if err := codes.Err(kmsg.TxnOffsetCommit, partition.ErrorCode); err != nil && (worst == nil || conn.Retriable(worst)) {
				worst = fmt.Errorf("%s/%d: %w", topic.Topic, partition.Partition, err)
			}
		}
	}
	if worst == nil && answered != asked {
		return fmt.Errorf("the broker answered for %d of %d partitions", answered, asked)
	}
	return worst
}
