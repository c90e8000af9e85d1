// Package broker is a Kafka cluster on a virtual network: kfake, behind a layer that mends the ways
// in which it is kinder or harsher than Kafka to a transaction or a group, and that truncates and
// compacts its logs.
package broker

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Addresses are those of the nodes, by their ids. They exist only on the virtual network.
var Addresses = []string{"localhost:9000", "localhost:9001", "localhost:9002"}

// Cluster must be made and used within one synctest bubble.
type Cluster struct {
	*kfake.Cluster
	network kfake.VirtualNetwork
	leaders sync.Map // the member id of each generation's leader; there is only one group

	// mu makes a request and its mending one step. Virtual time stands still while anyone waits for
	// it, so it is never held for a request that can wait.
	mu        sync.Mutex
	producers map[string]*producer // by transactional id

	logMu       sync.Mutex // taken after mu
	logs        []*log
	truncations int
}

// New starts a cluster. With oldTransactions it speaks as Kafka 3.9, which predates KIP-890.
func New(oldTransactions bool) (*Cluster, error) {
	c := &Cluster{producers: map[string]*producer{}}
	opts := []kfake.Opt{
		kfake.ListenFn(c.network.Listen), kfake.Ports(9000, 9001, 9002),
		// Its cleaner loses committed records, so it never runs.
		kfake.BrokerConfigs(map[string]string{"log.retention.ms": "-1", "log.cleaner.backoff.ms": "86400000"}),
	}
	if oldTransactions {
		opts = append(opts, kfake.MaxVersions(kversion.V3_9_0()))
	}
	var err error
	c.Cluster, err = kfake.NewCluster(opts...)
	return c, err
}

// Conn is a connection to one node. It takes one request at a time, as Kafka does.
type Conn struct {
	cluster *Cluster
	node    int32
	pipe    net.Conn
}

// Connect opens a connection to a node.
func (c *Cluster) Connect(node int32) *Conn {
	pipe, err := c.network.DialContext(context.Background(), "tcp", Addresses[node])
	must(err)
	return &Conn{c, node, pipe}
}

// Close closes the connection.
func (c *Conn) Close() { _ = c.pipe.Close() }

// Do returns the answer to a request.
func (c *Conn) Do(r *Request) Reply {
	switch r.Key {
	case kmsg.Fetch:
		return c.roundTrip(r)
	case kmsg.JoinGroup:
		return c.join(r)
	case kmsg.SyncGroup:
		c.awaitLeader(r)
	default:
	}
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	return c.mended(r)
}

// Refuse answers a request with an error code, for the given partitions or else for all. A code
// that Kafka gives after doing the work, as for a timeout, leaves the work done. It reports false if
// the request had nothing to refuse.
func (c *Conn) Refuse(r *Request, code Code, partitions []int32) (reply Reply, refused bool) {
	fault := kfake.Fault{Keys: []kmsg.Key{r.Key}, Nodes: []int32{c.node}, Err: code.Err, TopLevel: code.TopLevel, Partitions: partitions}
	if r.Key == kmsg.Metadata && r.Body().(*kmsg.MetadataRequest).Topics == nil {
		return c.Do(r), false // kfake would leave topics out of the list, as if the client might not see them.
	}
	if code.Err == kerr.UnstableOffsetCommit {
		// Only a partition has this code, and only for those who ask.
		if !r.Body().(*kmsg.OffsetFetchRequest).RequireStable {
			return c.Do(r), false
		}
		fault.Partitions = []int32{0, 1, 2, 3}
	}
	if r.Key == kmsg.Fetch || r.Key == kmsg.JoinGroup {
		// Another client's request may come first, and take the error instead.
		armed := c.cluster.Fault(fault)
		defer armed.Remove()
		reply = c.Do(r)
		return reply, armed.Hits() > 0
	}
	if r.Key == kmsg.SyncGroup {
		c.awaitLeader(r)
	}
	c.cluster.mu.Lock()
	defer c.cluster.mu.Unlock()
	if c.cluster.objection(r) != nil {
		return c.mended(r), false
	}
	armed := c.cluster.Fault(fault)
	defer armed.Remove()
	reply = c.roundTrip(r)
	c.cluster.follow(r, reply)
	return reply, armed.Hits() > 0
}

func (c *Conn) mended(r *Request) Reply {
	if err := c.cluster.objection(r); err != nil {
		defer c.cluster.Fault(kfake.Fault{Keys: []kmsg.Key{r.Key}, Err: err}).Remove()
		return c.roundTrip(r)
	}
	reply := c.roundTrip(r)
	c.cluster.follow(r, reply)
	if r.Key == kmsg.OffsetFetch {
		return c.narrowUnstable(r, reply)
	}
	return reply
}

// pass gives a request to kfake as it is.
func (c *Conn) pass(r *Request) Reply {
	_, err := c.pipe.Write(r.frame)
	must(err)
	frame, err := ReadFrame(c.pipe)
	must(err)
	return Reply{frame, r}
}

// ask sends a request of the cluster's own to the coordinator of a group or transactional id.
func (c *Cluster) ask(coordinated string, r *Request) Reply {
	conn := c.Connect(c.CoordinatorFor(coordinated))
	defer conn.Close()
	return conn.roundTrip(r)
}

// TopicsOf returns the topics that a Produce request writes to.
func (c *Cluster) TopicsOf(r *Request) (topics []string) {
	for _, t := range r.Body().(*kmsg.ProduceRequest).Topics {
		topics = append(topics, c.nameOf(t.Topic, t.TopicID))
	}
	return topics
}

// nameOf returns the name of a topic that may be given by its ID, or "" if that is gone.
func (c *Cluster) nameOf(name string, id [16]byte) string {
	if name != "" {
		return name
	} else if info := c.TopicIDInfo(id); info != nil {
		return info.Topic
	}
	return ""
}

// Metadata describes all topics.
func (c *Cluster) Metadata() []kmsg.MetadataResponseTopic {
	c.mu.Lock()
	defer c.mu.Unlock()
	req := kmsg.NewPtrMetadataRequest()
	req.Version = 12
	return c.ask("", newRequest(req)).Body().(*kmsg.MetadataResponse).Topics
}

// Grow raises a topic's partition count.
func (c *Cluster) Grow(topic string, count int32) {
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.Version, req.Topics = 3, []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	for node := range Addresses { // Only the controller agrees.
		conn := c.Connect(int32(node))
		err = kerr.ErrorForCode(conn.roundTrip(newRequest(req)).Body().(*kmsg.CreatePartitionsResponse).Topics[0].ErrorCode)
		if conn.Close(); err == nil {
			break
		}
	}
	must(err)
}

// Topics returns the names of all topics, in order.
func (c *Cluster) Topics() (topics []string) {
	for _, t := range c.Metadata() {
		topics = append(topics, *t.Topic)
	}
	slices.Sort(topics)
	return topics
}

// must ends the run over a fault of the simulation's own.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("the simulated broker: %w", err))
	}
}
