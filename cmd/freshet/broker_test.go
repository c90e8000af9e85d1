package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

// TestBrokerProcess is not a test: startBrokerProcess runs it as the command.
func TestBrokerProcess(t *testing.T) {
	args, ok := os.LookupEnv("FRESHET_BROKER_PROCESS")
	if !ok {
		t.Skip("only runs as a child process")
	}
	go func() { // ends with the parent, which holds standard input open
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	os.Args = append([]string{"freshet", "broker"}, strings.Split(args, "\n")...)
	main()
}

type brokerProcess struct {
	addr, metricsURL string
	kill             func()
}

func startBrokerProcess(t *testing.T, flags ...string) brokerProcess {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	flags = append(flags, "--listen=127.0.0.1:0", "--metrics=127.0.0.1:0")
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestBrokerProcess$")
	cmd.Env = append(os.Environ(), "FRESHET_BROKER_PROCESS="+strings.Join(flags, "\n"))
	cmd.Stderr = t.Output()
	p := brokerProcess{kill: func() { cancel(); _ = cmd.Wait() }}
	t.Cleanup(p.kill)
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	for lines := bufio.NewScanner(stdout); p.addr == "" && lines.Scan(); {
		words := strings.Fields(lines.Text())
		switch last := words[len(words)-1]; words[0] {
		case "Metrics":
			p.metricsURL = last
		case "Listening":
			p.addr = last
		}
	}
	require.NotEmpty(t, p.addr, "the broker did not start")
	return p
}

// counts maps each meter, such as "MessagesInPerSec,topic=t,ack=1", to its count.
func (p brokerProcess) counts(t require.TestingT) map[string]int {
	resp, err := http.Get(p.metricsURL)
	require.NoError(t, err)
	defer resp.Body.Close()
	counts := make(map[string]int)
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		words := strings.Fields(strings.TrimPrefix(lines.Text(), "kafka.server:type=BrokerTopicMetrics,name="))
		counts[words[0]], err = strconv.Atoi(strings.TrimPrefix(words[1], "Count="))
		require.NoError(t, err)
	}
	return counts
}

func (p brokerProcess) kcat(t *testing.T, input string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "kcat", append([]string{"-q", "-b", p.addr}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err, "kcat %v", args)
	return string(out)
}

func TestBrokerCountsKcatAtEachAcksLevel(t *testing.T) {
	kafkatest.RequireKafka(t)
	dir := t.TempDir()
	p := startBrokerProcess(t, "--data-dir", dir, "--partitions=3")
	levels := map[string]int{"0": 1000, "1": 2000, "-1": 3000}
	var sent []string
	for acks, n := range levels {
		var lines []string
		for i := range n {
			lines = append(lines, fmt.Sprintf("%s/%d", acks, i))
		}
		p.kcat(t, strings.Join(lines, "\n")+"\n", "-P", "-t", "perf-test", "-X", "acks="+acks, "-X", "batch.num.messages=100")
		sent = append(sent, lines...)
	}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Equal(t, len(sent), p.counts(t)["MessagesInPerSec,topic=perf-test"])
	}, time.Minute, 10*time.Millisecond)

	counts := p.counts(t)
	for acks, n := range levels {
		assert.Equal(t, n, counts["MessagesInPerSec,topic=perf-test,ack="+acks])
		assert.GreaterOrEqual(t, counts["ProduceRequestsPerSec,topic=perf-test,ack="+acks], n/100)
	}
	for _, name := range []string{"BytesInPerSec", "MessagesInPerSec", "ProduceRequestsPerSec"} {
		total := name + ",topic=perf-test"
		assert.Equal(t, counts[total], counts[total+",ack=0"]+counts[total+",ack=1"]+counts[total+",ack=-1"], name)
	}
	segments, err := filepath.Glob(filepath.Join(dir, "*", "partitions", "perf-test-*", "*.dat"))
	require.NoError(t, err)
	var stored int64
	for _, segment := range segments {
		info, err := os.Stat(segment)
		require.NoError(t, err)
		stored += info.Size()
	}
	assert.EqualValues(t, stored, counts["BytesInPerSec,topic=perf-test"], "bytes in the log")

	assert.ElementsMatch(t, sent, strings.Fields(p.kcat(t, "", "-C", "-e", "-t", "perf-test")))
	assert.ElementsMatch(t, sent, strings.Fields(p.kcat(t, "", "-e", "-X", "auto.offset.reset=earliest", "-G", "readers", "perf-test")))
}

func TestBrokerKeepsDataThroughAKill(t *testing.T) {
	dir := t.TempDir()
	send := func(c *kafkatest.Cluster, value string, commit bool) {
		client := c.Client(t, kgo.TransactionalID("app"), kgo.AllowAutoTopicCreation())
		require.NoError(t, client.BeginTransaction())
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr())
		if commit {
			require.NoError(t, client.EndTransaction(t.Context(), kgo.TryCommit))
		}
	}
	var want []string
	for _, value := range []string{"first", "second", "third"} {
		p := startBrokerProcess(t, "--data-dir", dir)
		c := kafkatest.At(t, p.addr)
		send(c, value, true)
		want = append(want, value)
		var got []string
		for _, r := range c.ReadAll(t, "t") {
			got = append(got, string(r.Value))
		}
		assert.Equal(t, want, got)
		send(c, "open at the kill", false)
		p.kill()
	}
}

func TestBrokerFlagsLeaveOnlyTotals(t *testing.T) {
	for _, flag := range []string{"--acks-metrics=false", "--acks-metrics-idle=20ms"} {
		p := startBrokerProcess(t, flag)
		c := kafkatest.At(t, p.addr)
		topic := c.CreateTopic(t, "t", 1)
		c.Produce(t, &kgo.Record{Topic: topic})
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			counts := p.counts(t)
			assert.Len(t, counts, 3)
			assert.Equal(t, 1, counts["MessagesInPerSec,topic="+topic])
		}, time.Minute, 10*time.Millisecond, flag)
	}
}

func TestBrokerCreatesTopicsAtItsStart(t *testing.T) {
	client, err := kgo.NewClient(kgo.SeedBrokers(startBrokerProcess(t, "--topics=in,out", "--partitions=3").addr))
	require.NoError(t, err)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"in", "out"}, topics.Names())
	assert.Len(t, topics["out"].Partitions, 3)
}

func TestBrokerStopsCleanlyAndNamesBadFlags(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	run := func(args ...string) (string, error) {
		var out strings.Builder
		cmd := newRootCommand()
		cmd.SetArgs(append([]string{"broker", "--listen=127.0.0.1:0"}, args...))
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		err := cmd.ExecuteContext(ctx)
		return out.String(), err
	}
	out, err := run()
	require.NoError(t, err)
	assert.Contains(t, out, "for development only")

	_, err = run("--metrics=9404")
	assert.ErrorContains(t, err, "--metrics needs a free address")
	_, err = run("--topics=a b")
	assert.ErrorContains(t, err, `--topics: create topic "a b"`)
	_, err = run("--port=1")
	assert.ErrorContains(t, err, `see "freshet broker --help"`)
}
