package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/runtime/assign"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// tool runs the command line and returns its output, with runs of spaces made single.
func tool(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(t.Output())
	err := root.ExecuteContext(t.Context())
	t.Log(out.String())
	return regexp.MustCompile(` +`).ReplaceAllString(out.String(), " "), err
}

// testApp is an app's traces on a cluster.
type testApp struct {
	*kafkatest.Cluster
	t     *testing.T
	id    string
	cfg   *config.Config
	admin *admin.Client
}

func newTestApp(t *testing.T, c *kafkatest.Cluster, id string) *testApp {
	t.Helper()
	cfg, err := config.New(config.Map{"bootstrap.servers": c.Addr(), "application.id": id})
	require.NoError(t, err)
	client, err := admin.New(cfg.Admin(), conn.Env{}, "test")
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return &testApp{Cluster: c, t: t, id: id, cfg: cfg, admin: client}
}

func (a *testApp) tool(command string, args ...string) (string, error) {
	a.t.Helper()
	return tool(a.t, append([]string{command, "--brokers", a.Addr(), "--application-id", a.id}, args...)...)
}

var firstRecordTime = time.Now().Add(-24 * time.Hour).Truncate(time.Second)

// input makes a topic of two partitions. The first has ten records, a minute apart; the second has three.
func (a *testApp) input(base string) string {
	topic := a.CreateTopic(a.t, base, 2)
	var records []*kgo.Record
	for i := range 13 {
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i / 10), Timestamp: firstRecordTime.Add(time.Duration(i%10) * time.Minute)})
	}
	a.ProduceAt(a.t, records...)
	return topic
}

func (a *testApp) commit(topic string, offset int64) {
	a.t.Helper()
	commit := map[record.TopicPartition]record.Commit{{Topic: topic}: {Offset: offset, Metadata: "AgAAAAAAAAPo"}}
	require.NoError(a.t, a.admin.SetCommitted(a.t.Context(), a.id, commit))
}

// soleMember grants itself a fixed assignment.
type soleMember struct {
	claim      assign.Claim
	assignment group.Assignment
}

func (m soleMember) Report() group.Report                    { return group.Report{UserData: m.claim.Marshal()} }
func (soleMember) Assigned(group.Identity, group.Assignment) {}
func (m soleMember) Balance(_ context.Context, _ int32, peers []group.Peer) (map[string]group.Assignment, error) {
	return map[string]group.Assignment{peers[0].MemberID: m.assignment}, nil
}

func (a *testApp) join(h soleMember) (leave func()) {
	a.t.Helper()
	m, err := group.New(a.cfg.MainConsumer(), conn.Env{}, "shop-client", a.id, h)
	require.NoError(a.t, err)
	a.t.Cleanup(m.Close)
	go func() { _ = m.Run(a.t.Context()) }() // AwaitNewer returns its error
	_, err = m.AwaitNewer(a.t.Context(), -1)
	require.NoError(a.t, err)
	return func() { require.NoError(a.t, m.Leave(a.t.Context())) }
}

func TestStatus(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		app := newTestApp(t, c, c.Name("shop"))
		_, err := app.tool("status")
		require.ErrorContains(t, err, "there is no group")

		orders := app.input("orders")
		app.commit(orders, 4)
		grant := assign.Grant{Error: "two\nlines", Share: assign.Share{
			Active: []assign.TaskID{{}, {Sub: 1}}, Standby: []assign.TaskID{{Partition: 1}}, Warmup: []assign.TaskID{{Sub: 1, Partition: 1}},
		}}
		leave := app.join(soleMember{
			claim:      assign.Claim{Endpoint: "pod\x1b[2J:80", Threads: 3},
			assignment: group.Assignment{Partitions: []record.TopicPartition{{Topic: orders}}, UserData: grant.Marshal()},
		})
		out, err := app.tool("status")
		require.NoError(t, err)
		assert.Contains(t, out, app.id+": running\n")
		assert.Regexp(t, `\n1 shop-client - 127\.0\.0\.1\S* "pod\\x1b\[2J:80" 3 0_0,1_0 0_1 1_1\n`, out)
		assert.Contains(t, out, `Member 1 cannot run: "two\nlines"`)
		assert.Contains(t, out, orders+" 0 1 4 10 6\n"+orders+" 1 - - 3 3\n\nTotal lag: 9\n")

		leave()
		require.NoError(t, app.admin.Purge(t.Context(), map[record.TopicPartition]int64{{Topic: orders}: 8}))
		out, err = app.tool("status")
		require.NoError(t, err)
		assert.Contains(t, out, app.id+": stopped\n")
		assert.Contains(t, out, orders+" 0 - 4 10 2\n", "deleted records are not lag")
	})
}

func TestAppFlags(t *testing.T) {
	c := kafkatest.Embedded(t)
	app := newTestApp(t, c, "shop")
	app.commit(app.input("orders"), 1)
	file := filepath.Join(t.TempDir(), "app.properties")
	require.NoError(t, os.WriteFile(file, []byte("bootstrap.servers="+c.Addr()+"\napplication.id=other\n"), 0o600))

	_, err := tool(t, "status", "--config", file)
	require.ErrorContains(t, err, `no group "other"`)
	for _, args := range []string{"--set application.id=shop", "--set application.id=x --application-id shop"} {
		out, err := tool(t, append([]string{"status", "--config", file}, strings.Fields(args)...)...)
		require.NoError(t, err)
		assert.Contains(t, out, "shop: stopped")
	}

	down := kafkatest.NewProxy(t, c)
	down.Down()
	for args, want := range map[string]string{
		"status --application-id shop":         "--brokers",
		"status --brokers " + c.Addr():         "--application-id",
		"status --set hunter2":                 "key=value",
		"status --config " + file + ".missing": "app.properties.missing",
		"status --timeout 0s":                  "--timeout",
		"reset --to yesterday":                 "2026-03-01T00:00:00Z",
		"reset --to -1":                        "an offset",
		"status --application-id shop --timeout 300ms --brokers " + down.Addr(): down.Addr(),
	} {
		_, err := tool(t, strings.Fields(args)...)
		require.ErrorContains(t, err, want, args)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
