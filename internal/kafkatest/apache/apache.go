// Package apache runs real Apache Kafka clusters, and Java programs, from the jars
// of the interop Maven project. It needs a JDK and Maven, and runs Maven itself
// when jars or classes are missing or stale.
package apache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/kafkatest/port"
)

// The releases that can be started. They match interop/pom.xml.
const (
	Current  = "4.4.0"
	Previous = "3.9.2"
)

const (
	plaintext  = "PLAINTEXT"
	controller = "CONTROLLER"
	clusterID  = "ZnJlc2hldC1pbnRlcm9wIQ"
)

// Options describes a cluster. The zero value is one node of the Current release.
type Options struct {
	// Nodes is the number of combined brokers and controllers. With three, topics
	// default to three replicas, two of them in sync.
	Nodes int
	// Version is Current or Previous.
	Version string
	// Properties add to and override every node's server.properties.
	Properties map[string]string
	// Racks gives each node the broker.rack "rack-" and its ID.
	Racks bool
	// Listeners adds listeners, each a name with its security protocol, beside the
	// plaintext one. See ListenerAddr.
	Listeners map[string]string
	// FormatArgs go to the storage tool, such as "--feature", "transaction.version=1".
	FormatArgs []string
	// JVMFlags replace those for a quick start. A benchmark should set them.
	JVMFlags []string
	// Addr is the first node's host:port. The default is a free one, as for the others.
	Addr string
	// Dir holds data and logs, and is kept. The default is a folder that Close removes.
	Dir string
}

// Cluster is a running cluster. Its nodes have the IDs 1 to Nodes, and its methods
// are safe for concurrent use.
type Cluster struct {
	opts      Options
	classpath string
	tempDir   string
	nodes     []*node
}

// Start starts a cluster and waits until every node serves. ctx bounds only the
// start. The caller must Close the cluster; on Linux it also dies with this process.
func Start(ctx context.Context, o Options) (*Cluster, error) {
	o.Nodes, o.Version = cmp.Or(o.Nodes, 1), cmp.Or(o.Version, Current)
	if o.JVMFlags == nil {
		o.JVMFlags = quickBroker
	}
	c := &Cluster{opts: o}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("start Apache Kafka %s: %w", o.Version, err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if c.opts.Nodes < 1 || c.opts.Nodes > 9 {
		return fmt.Errorf("%d nodes is outside 1 to 9", c.opts.Nodes)
	}
	p, err := findProject()
	if err != nil {
		return err
	}
	if c.classpath, err = p.jars(ctx, c.opts.Version); err != nil {
		return err
	}
	if err := c.layOut(); err != nil {
		return err
	}
	for _, n := range c.nodes {
		if err := c.format(ctx, n); err != nil {
			return err
		}
	}
	for _, n := range c.nodes {
		if err := c.launch(n); err != nil {
			return err
		}
	}
	return c.await(ctx, false)
}

// layOut gives each node its folder and addresses.
func (c *Cluster) layOut() (err error) {
	if c.opts.Dir == "" {
		if c.tempDir, err = os.MkdirTemp("", "freshet-kafka-"); err != nil {
			return err
		}
	}
	for id := 1; id <= c.opts.Nodes; id++ {
		dir := filepath.Join(cmp.Or(c.opts.Dir, c.tempDir), fmt.Sprintf("node-%d", id))
		n := &node{id: id, dir: dir, addrs: make(map[string]string)}
		for _, name := range append(slices.Collect(maps.Keys(c.opts.Listeners)), plaintext, controller) {
			if n.addrs[name], err = port.Free(); err != nil {
				return err
			}
		}
		c.nodes = append(c.nodes, n)
	}
	if c.opts.Addr == "" {
		return nil
	}
	// Another broker on this port would otherwise pass for ours.
	l, err := net.Listen("tcp", c.opts.Addr)
	if err != nil {
		return fmt.Errorf("%w; choose another port", err)
	}
	c.nodes[0].addrs[plaintext] = l.Addr().String()
	return l.Close()
}

// Addr returns the value for bootstrap.servers: every node, separated by commas.
func (c *Cluster) Addr() string { return c.ListenerAddr(plaintext) }

// ListenerAddr is Addr for one of Options.Listeners.
func (c *Cluster) ListenerAddr(name string) string {
	var addrs []string
	for _, n := range c.nodes {
		addrs = append(addrs, n.addrs[name])
	}
	return strings.Join(addrs, ",")
}

// NodeAddr returns one node's host:port.
func (c *Cluster) NodeAddr(id int) string { return c.nodes[id-1].addrs[plaintext] }

// Log returns the end of a node's log, which holds warnings and errors.
func (c *Cluster) Log(id int) string { return c.nodes[id-1].logTail() }

// Kill ends a node as a crash would, and waits until it is gone.
func (c *Cluster) Kill(id int) { c.nodes[id-1].kill() }

// Restart starts a killed node again, with its data and ports. It waits until
// every running node serves and is in sync, so that the next Kill is survivable.
func (c *Cluster) Restart(ctx context.Context, id int) error {
	if err := c.launch(c.nodes[id-1]); err != nil {
		return err
	}
	return c.await(ctx, true)
}

// Err reports the nodes that have stopped without being killed.
func (c *Cluster) Err() error {
	var errs []error
	for _, n := range c.nodes {
		_, err := n.state()
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Close kills every node, and removes the data unless Options.Dir was set.
func (c *Cluster) Close() {
	for _, n := range c.nodes {
		n.kill()
	}
	_ = os.RemoveAll(c.tempDir) // at worst a temporary folder remains
}
