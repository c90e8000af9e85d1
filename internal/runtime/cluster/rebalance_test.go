package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafka/group"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

const (
	patience = 3 * time.Minute
	// defaultMessageBytes is the brokers' default of message.max.bytes.
	defaultMessageBytes = 1_048_588
	changelogSize       = 123_456_789_012
)

// fleet is an app's members without their tasks. Each sub-topology joins two topics, and has stores.
type fleet struct {
	plan          *graph.Plan
	tasks         []assign.Task
	ends          map[assign.TaskID]int64
	shape, topics []string
	members       []*fleetMember
}

func newFleet(members, subs int, partitions int32) *fleet {
	f := &fleet{plan: &graph.Plan{Partitions: map[string]int32{}}, ends: map[assign.TaskID]int64{}}
	for sub := range subs {
		var inputs []graph.Input
		for range 2 {
			name := uuid.NewString()[:13]
			topic := "payments-fraud-detection-" + name + "-repartition"
			inputs, f.plan.Partitions[topic] = append(inputs, graph.Input{Topic: topic}), partitions
			f.shape = append(f.shape, fmt.Sprintf("sub-topology %d reads %s", sub, topic), fmt.Sprintf("sub-topology %d has store %s: join-window", sub, name))
		}
		f.plan.Inputs, f.plan.Tasks = append(f.plan.Inputs, inputs), append(f.plan.Tasks, partitions)
		for p := range partitions {
			id := assign.TaskID{Sub: sub, Partition: p}
			f.tasks, f.ends[id] = append(f.tasks, assign.Task{ID: id, Stateful: true, ChangelogEnd: changelogSize}), changelogSize
		}
	}
	f.topics = slices.Sorted(maps.Keys(f.plan.Partitions))
	for i := range members {
		claim := assign.Claim{
			Process: uuid.NewString(), Endpoint: fmt.Sprintf("fraud-detection-%d.fraud-detection.payments.svc.cluster.local:8080", i),
			Rack: fmt.Sprint("eu-west-1", i%3), Threads: 4, Shape: f.shape, Positions: map[assign.TaskID]int64{},
		}
		// It runs its share, follows that of two others, and has the state of a third left on its disk.
		for j, t := range f.tasks {
			switch (j + members - i) % members {
			case 0:
				claim.Active = append(claim.Active, t.ID)
			case 1, 2:
				claim.Standby, claim.CaughtUp = append(claim.Standby, t.ID), append(claim.CaughtUp, t.ID)
			case 3:
			default:
				continue
			}
			claim.Positions[t.ID] = changelogSize - int64(j*7919)
		}
		f.members = append(f.members, &fleetMember{fleet: f, claim: claim})
	}
	return f
}

func (f *fleet) balance(peers []group.Peer) map[string]group.Assignment {
	r := newRebalance(peers, f.shape, f.topics)
	return r.grant(f.plan, assign.Assign(f.tasks, r.members(f.tasks, f.ends), assign.Settings{Standbys: 2, MaxWarmups: 2, AcceptableLag: 10_000}))
}

type fleetMember struct {
	*fleet
	claim assign.Claim
	// firstRelease makes it offer what that did.
	firstRelease bool
	report       group.Report
	grant        atomic.Pointer[[]byte] // of a rebalance with all members
}

func (m *fleetMember) Report() group.Report { return m.report }

func (m *fleetMember) Balance(_ context.Context, _ int32, peers []group.Peer) (map[string]group.Assignment, error) {
	if len(peers) < len(m.members) {
		return nil, nil //nolint:nilnil // Nobody is assigned anything.
	}
	return m.balance(peers), nil
}

func (m *fleetMember) Assigned(_ group.Identity, a group.Assignment) {
	if len(a.UserData) > 0 {
		m.grant.Store(&a.UserData)
	}
}

// join returns a view of the group once all members have their grants.
func (f *fleet) join(t *testing.T, c *kafkatest.Cluster) *Cluster {
	app := c.Name("payments-fraud-detection")
	cfg, err := config.New(config.Map{
		config.ApplicationID: app, config.BootstrapServers: c.Addr(), config.HeartbeatIntervalMs: 500, config.SessionTimeoutMs: patience.Milliseconds(),
	})
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, m := range f.members {
		m.report = group.Report{Topics: f.topics, UserData: m.claim.Marshal()}
		for _, id := range m.claim.Active {
			m.report.Owned = append(m.report.Owned, f.plan.TaskPartitions(id.Sub, id.Partition)...)
		}
		if !m.firstRelease {
			m.report.CompactData = m.claim.MarshalCompact(len(f.members))
		}
	}
	for _, m := range f.members {
		member, err := group.New(cfg.MainConsumer(), conn.Env{}, app+"-"+m.claim.Process+"-consumer", app, m)
		require.NoError(t, err)
		running.Go(func() {
			defer member.Close()
			if err := member.Run(t.Context()); t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}
	require.Eventually(t, func() bool {
		return t.Failed() || !slices.ContainsFunc(f.members, func(m *fleetMember) bool { return m.grant.Load() == nil })
	}, patience, 20*time.Millisecond)
	require.False(t, t.Failed())
	env := conn.Env{Logger: slog.New(slog.DiscardHandler)}
	client, err := admin.New(cfg.Admin(), env, "test")
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return &Cluster{Admin: client, Env: env, ApplicationID: app, Timeout: patience}
}

// groupRecord returns the size of what a broker writes to __consumer_offsets for a group, and the topics that are named in it.
func groupRecord(t *testing.T, c *kafkatest.Cluster, id string) (size int, topics []string) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{id}
	resp, err := req.RequestWith(t.Context(), c.Client(t))
	require.NoError(t, err)
	g := resp.Groups[0]
	key := kmsg.GroupMetadataKey{Version: 2, Group: id}
	value := kmsg.GroupMetadataValue{Version: 3, ProtocolType: g.ProtocolType, Protocol: &g.Protocol, Leader: &g.Members[0].MemberID}
	for _, m := range g.Members {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			Subscription: m.ProtocolMetadata, Assignment: m.MemberAssignment,
		})
		var subscription kmsg.ConsumerMemberMetadata
		require.NoError(t, subscription.ReadFrom(m.ProtocolMetadata))
		topics = append(topics, subscription.Topics...)
	}
	slices.Sort(topics)
	return record.Size(key.AppendTo(nil), value.AppendTo(nil), nil), slices.Compact(topics)
}

func fleetBroker(t *testing.T) *kafkatest.Cluster {
	if kafkatest.LargeGroups() {
		return kafkatest.Kafka(t)
	}
	return kafkatest.Embedded(t)
}

func TestFiveHundredMembersWithFiveThousandTasksFitTheGroupsRecord(t *testing.T) {
	t.Parallel()
	c, f := fleetBroker(t), newFleet(500, 10, 500)
	view := f.join(t, c)
	size, topics := groupRecord(t, c, view.ApplicationID)
	t.Logf("the record takes %d bytes", size)
	assert.Less(t, size, defaultMessageBytes*3/4)
	assert.Equal(t, f.topics, topics, "the broker expires the offsets of any other")

	var want []assign.Host
	for _, m := range f.members {
		grant, err := assign.ParseGrant(*m.grant.Load())
		require.NoError(t, err)
		require.Equal(t, f.plan.Partitions, grant.AllPartitions(f.topics))
		require.Equal(t, m.claim.Active, grant.Active)
		require.InDelta(t, 20, len(grant.Standby), 2)
		require.Empty(t, grant.Hosts)
		want = append(want, hostOf(m.claim, grant.Share))
	}

	hosts := &directory{wanted: make(chan struct{}, 1)}
	hosts.granted(want[0], nil)
	assert.Equal(t, want[:1], hosts.list())
	go hosts.serve(t.Context(), view)
	require.Eventually(t, func() bool { return len(hosts.list()) > 1 }, patience, 10*time.Millisecond)
	byProcess := func(a, b assign.Host) int { return strings.Compare(a.Process, b.Process) }
	assert.Equal(t, slices.SortedFunc(slices.Values(want), byProcess), slices.SortedFunc(slices.Values(hosts.list()), byProcess))
}

func TestBesideTheFirstReleaseAllGetItsGrants(t *testing.T) {
	t.Parallel()
	f := newFleet(4, 10, 4)
	f.members[3].firstRelease = true
	f.join(t, fleetBroker(t))
	for _, m := range f.members {
		data := *m.grant.Load()
		grant, err := assign.ParseGrant(data)
		require.NoError(t, err)
		assert.Len(t, grant.Hosts, 4)
		assert.Equal(t, string(assign.Grant{Share: grant.Share, Partitions: f.plan.Partitions, Hosts: grant.Hosts}.Marshal()), string(data))
	}
}

func (f *fleet) peers(change func(i int, c *assign.Claim)) (peers []group.Peer) {
	for i, m := range f.members {
		claim := m.claim
		change(i, &claim)
		peers = append(peers, group.Peer{MemberID: fmt.Sprint(i), Compact: true, Report: group.Report{UserData: claim.MarshalCompact(len(f.members))}})
	}
	return peers
}

func TestWhatIsToldToAllMembersIsBounded(t *testing.T) {
	t.Parallel()
	f := newFleet(300, 100, 3)
	total := func(answers map[string]group.Assignment) (n int) {
		for _, a := range answers {
			n += len(a.UserData)
		}
		return n
	}
	r := newRebalance(f.peers(func(i int, c *assign.Claim) {
		if i > 0 {
			c.Shape, c.Active = []string{"another"}, nil
		}
	}), f.shape, f.topics)
	require.Len(t, r.answers, 299)
	assert.Less(t, total(r.answers), 2*repeatedBytes)
	grant, err := assign.ParseGrant(r.answers["1"].UserData)
	require.NoError(t, err)
	assert.Equal(t, f.shape, grant.Shape)

	fault := strings.Join(f.topics, ", ")
	answers := newRebalance(f.peers(func(int, *assign.Claim) {}), f.shape, f.topics).tellAll(fault)
	assert.Less(t, total(answers), 2*repeatedBytes)
	for id, start := range map[string]string{"0": fault, "299": fault[:100]} {
		grant, err = assign.ParseGrant(answers[id].UserData)
		require.NoError(t, err)
		assert.Contains(t, grant.Error, start)
	}
}

func TestPartitionsChangeTasksOnlyOnceNoMemberHasAny(t *testing.T) {
	t.Parallel()
	f, routed := newFleet(3, 1, 4), layoutOf(graph.Routings{"in": {Tasks: 4, Partitions: 7, Routers: 1}})
	require.Empty(t, layoutOf(graph.Routings{"in": {Tasks: 4}}), "an app whose counts have not changed")
	mustRelease := func(change func(int, *assign.Claim)) bool {
		return newRebalance(f.peers(change), f.shape, f.topics).mustRelease(routed)
	}
	assert.False(t, mustRelease(func(_ int, c *assign.Claim) { c.Active = nil }))
	assert.False(t, mustRelease(func(_ int, c *assign.Claim) { c.Layout = routed }))
	assert.True(t, mustRelease(func(i int, c *assign.Claim) {
		if i > 0 {
			c.Layout = routed
		}
	}))
}

func TestNothingIsRoutedBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	g := new(graph.Graph)
	g.Add(&graph.Node{Source: &graph.Source{Topics: []string{"in"}}, Stores: []*layout.Spec{layout.KeyValue("rows")}})
	require.Empty(t, g.Finish())
	c, counts := &Cluster{Graph: g, ApplicationID: "app"}, map[string]int32{"in": 8, "app-rows-changelog": 4}
	draft, err := c.fit(counts, nil)
	require.NoError(t, err)
	assert.Equal(t, []int32{4, 4}, draft.Tasks)
	_, err = c.decideRoutings(t.Context(), draft, counts, nil, false)
	require.ErrorContains(t, err, "the input in has 8 partitions and its state 4, but the group has an instance of the first release")
}

// BenchmarkLeader is one rebalance of 500 members and 5,000 tasks with two standbys, without its requests.
func BenchmarkLeader(b *testing.B) {
	for name, change := range map[string]func(int, *assign.Claim){
		"steady":  func(int, *assign.Claim) {},
		"start":   func(_ int, c *assign.Claim) { c.Active, c.Standby, c.CaughtUp, c.Positions = nil, nil, nil, nil },
		"restart": func(_ int, c *assign.Claim) { c.Active, c.Standby, c.CaughtUp = nil, nil, nil },
		"half-new": func(i int, c *assign.Claim) {
			if i%2 == 0 {
				c.Active, c.Standby, c.CaughtUp, c.Positions = nil, nil, nil, nil
			}
		},
	} {
		for _, subs := range []int{1, 10, 100} {
			b.Run(fmt.Sprintf("%s/subs=%d", name, subs), func(b *testing.B) {
				f := newFleet(500, subs, int32(5000/subs))
				peers := f.peers(change)
				for b.Loop() {
					f.balance(peers)
				}
			})
		}
	}
}
