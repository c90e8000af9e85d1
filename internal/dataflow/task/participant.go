package task

import "context"

// Participant is an operator that writes to a system outside Kafka, and joins its task's commits.
//
// Kafka's commit decides. A participant numbers its transactions by a [Task.Clock], which is committed
// with the offsets. When it next starts, that number tells it whether to commit or abort one that was
// left prepared.
type Participant interface {
	// Seal returns what it has taken since the last call, or nil for nothing. It must not block.
	Seal() Transaction
}

// Transaction is a participant's part in one commit. The task goes on while its methods run.
type Transaction interface {
	// Prepare makes the writes durable, but not visible. An error keeps Kafka from committing.
	Prepare(ctx context.Context) error
	// Commit makes them visible. It is called only once Kafka is known to have committed.
	Commit(ctx context.Context) error
}

// AddParticipant has p join the task's commits.
func (t *Task) AddParticipant(p Participant) { t.participants = append(t.participants, p) }

// SealParticipants follows Flush, and comes before Seal.
func (t *Task) SealParticipants() (transactions []Transaction) {
	for _, p := range t.participants {
		if tx := p.Seal(); tx != nil {
			transactions, t.changed = append(transactions, tx), true
		}
	}
	return transactions
}
