package conn

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafka/codes"
)

// MetadataQuery says which topics to ask about. The zero value asks only for the brokers.
type MetadataQuery struct {
	Topics []string
	// All asks for every topic that the client may see, in place of Topics.
	All bool
	// Create lets a broker with auto.create.topics.enable create those that are missing.
	Create bool
}

// Metadata is one broker's view of the cluster.
type Metadata struct {
	// Brokers are the IDs of those that are up.
	Brokers []int32
	// Addresses has the host and port of each.
	Addresses map[int32]string
	// BrokerAway is set if one of the topics has a replica on any other.
	BrokerAway bool
	Topics     map[string]TopicMetadata
	// Cluster is the cluster's ID, if the broker gives one.
	Cluster string
}

// TopicMetadata is what a broker knows of a topic.
type TopicMetadata struct {
	// Err is the broker's code for the topic. If it is set, the other fields mean nothing.
	Err      error
	ID       [16]byte
	Internal bool
	// Leaders has an entry for each partition.
	Leaders map[int32]Leader
}

// Leader is the broker that leads a partition.
type Leader struct {
	// Broker is negative if there is none, and Epoch if the broker is too old to say.
	Broker, Epoch int32
	// InSync counts those of the partition's Replicas that keep up with it, itself included.
	InSync, Replicas int
}

// FetchMetadata makes one Metadata request, which no cache answers.
func FetchMetadata(ctx context.Context, to kmsg.Requestor, q MetadataQuery) (Metadata, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.AllowAutoTopicCreation = q.Create
	if !q.All {
		req.Topics = make([]kmsg.MetadataRequestTopic, len(q.Topics)) // nil would mean all
		for i := range q.Topics {
			req.Topics[i].Topic = &q.Topics[i]
		}
	}
	resp, err := req.RequestWith(ctx, to)
	if err == nil {
		err = codes.Err(kmsg.Metadata, resp.ErrorCode)
	}
	if err != nil {
		return Metadata{}, err
	}
	m := Metadata{Topics: make(map[string]TopicMetadata, len(resp.Topics)), Addresses: make(map[int32]string, len(resp.Brokers))}
	if resp.ClusterID != nil {
		m.Cluster = *resp.ClusterID
	}
	for _, b := range resp.Brokers {
		m.Brokers = append(m.Brokers, b.NodeID)
		m.Addresses[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		leaders := make(map[int32]Leader, len(t.Partitions))
		for _, p := range t.Partitions {
			leaders[p.Partition] = Leader{Broker: p.Leader, Epoch: p.LeaderEpoch, InSync: len(p.ISR), Replicas: len(p.Replicas)}
			for _, replica := range p.Replicas {
				m.BrokerAway = m.BrokerAway || !slices.Contains(m.Brokers, replica)
			}
		}
		m.Topics[*t.Topic] = TopicMetadata{Err: codes.Err(kmsg.Metadata, t.ErrorCode), ID: t.TopicID, Internal: t.IsInternal, Leaders: leaders}
	}
	return m, nil
}

// Topic returns a topic that has partitions, or else the code that says why it has none.
func (m Metadata) Topic(name string) (TopicMetadata, error) {
	switch t, ok := m.Topics[name]; {
	case !ok:
		return t, kerr.UnknownTopicOrPartition
	case t.Err == nil && len(t.Leaders) == 0:
		return t, kerr.LeaderNotAvailable
	default:
		return t, t.Err
	}
}
