package kafkatest

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// published is a client hook that holds a transactional record's promise until the client lists its
// partition. franz-go sends a topic's first records before it does, and an EndTransaction in between
// finds nothing to commit: it aborts, or does nothing, and returns nil.
type published struct{ client *kgo.Client }

func (p *published) OnNewClient(client *kgo.Client) {
	if transactional, _ := client.OptValues(kgo.TransactionalID)[1].(bool); transactional {
		p.client = client
	}
}

func (p *published) OnProduceRecordUnbuffered(r *kgo.Record, err error) {
	if p.client == nil || err != nil {
		return
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if leader, _, err := p.client.PartitionLeader(r.Topic, r.Partition); leader >= 0 || err != nil {
			return
		}
	}
}
