package producer

import (
	"context"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/produce"
)

// Group is a consumer group, and the member of it that read the records. With a MemberID, the
// broker refuses the offsets of a member that has since lost its partitions. Leave it empty only
// if partitions are assigned by hand.
type Group struct {
	ID         string
	MemberID   string
	Generation int32
	// InstanceID is the member's group.instance.id, if it has one.
	InstanceID string
}

// Offset is a group's position in one partition.
type Offset struct {
	Topic     string
	Partition int32
	// Next is the offset of the next record to read: one past the last that was processed.
	Next     int64
	Metadata string
}

// InitTransactions fences every earlier producer with this transactional.id, and settles the
// transaction that it left open. Begin does so when needed; call this first to read committed
// offsets before beginning. Like all the transactional methods it ends within max.block.ms.
func (p *Producer) InitTransactions(ctx context.Context) error { return p.inner.Init(ctx) }

// Begin opens a transaction. A transactional producer sends only within one.
func (p *Producer) Begin(ctx context.Context) error {
	if err := p.inner.Init(ctx); err != nil {
		return err
	}
	return p.inner.Begin()
}

// SendOffsets makes a group's offsets part of the open transaction, which needs no records. After
// an error the transaction cannot commit. The exception is a rebalance (kerr.IllegalGeneration or
// kerr.RebalanceInProgress): a member that still has its partitions may call again with its new generation.
func (p *Producer) SendOffsets(ctx context.Context, g Group, offsets ...Offset) error {
	commits := make(map[record.TopicPartition]record.Commit, len(offsets))
	for _, o := range offsets {
		commits[record.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = record.Commit{Offset: o.Next, Metadata: o.Metadata}
	}
	group := produce.Group{ID: g.ID, MemberID: g.MemberID, InstanceID: g.InstanceID, Generation: g.Generation}
	return p.inner.SendOffsets(ctx, group, commits)
}

// Commit flushes, and commits the transaction's records and offsets. If any of them failed, even
// with an error that Send itself returned, it commits nothing. Its error matches [ErrMustAbort],
// [ErrFenced] or [ErrOutcomeUnknown], which say what to do next. Readers may see the transaction a
// moment after Commit returns.
func (p *Producer) Commit(ctx context.Context) error { return p.inner.Commit(ctx) }

// Abort discards the open transaction, if there is one. If it times out, it may be called again.
func (p *Producer) Abort(ctx context.Context) error { return p.inner.Abort(ctx) }
