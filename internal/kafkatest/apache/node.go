package apache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
)

// node is one combined broker and controller.
type node struct {
	id    int
	dir   string
	addrs map[string]string // by listener name

	mu     sync.Mutex
	cmd    *exec.Cmd     // nil unless started and not killed
	exited chan struct{} // closed when cmd has ended
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

// format writes a node's files and formats its storage, unless that was done before.
func (c *Cluster) format(ctx context.Context, n *node) error {
	if err := errors.Join(
		os.MkdirAll(n.dir, 0o700),
		os.WriteFile(n.path("server.properties"), []byte(c.properties(n)), 0o600),
		os.WriteFile(n.path("log4j2.properties"), []byte(log4j2), 0o600),
	); err != nil {
		return err
	}
	args := []string{"format", "--ignore-formatted", "--cluster-id", clusterID, "--config", n.path("server.properties")}
	out, err := java(ctx, c.classpath, quickBroker, "kafka.tools.StorageTool", append(args, c.opts.FormatArgs...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("format node %d: %w\n%s", n.id, err, out)
	}
	return nil
}

// launch starts a node's process, which outlives any context.
func (c *Cluster) launch(n *node) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cmd != nil {
		return fmt.Errorf("node %d was not killed", n.id)
	}
	log, err := os.OpenFile(n.path("server.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	flags := slices.Concat(c.opts.JVMFlags, []string{
		"-Dlog4j2.configurationFile=" + n.path("log4j2.properties"),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
	})
	cmd := java(context.Background(), c.classpath, flags, "kafka.Kafka", n.path("server.properties"))
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start node %d: %w", n.id, err)
	}
	exited := make(chan struct{})
	n.cmd, n.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // state reports an unexpected exit, with the log
		close(exited)
	}()
	return nil
}

func (n *node) kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // it may have exited
		<-n.exited
		n.cmd = nil
	}
}

// state reports whether the node runs, and an error if it stopped by itself.
func (n *node) state() (running bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cmd == nil {
		return false, nil
	}
	select {
	case <-n.exited:
		return false, fmt.Errorf("node %d stopped (%v). Its log ends:\n%s", n.id, n.cmd.ProcessState, n.logTail())
	default:
		return true, nil
	}
}

func (n *node) logTail() string {
	log, err := os.ReadFile(n.path("server.log"))
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-6000):])
}
