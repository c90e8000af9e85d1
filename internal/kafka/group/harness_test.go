package group

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

const testTimeout = 40 * time.Second

// stopsBroker lets goleak look only after the shared broker has been stopped.
type stopsBroker struct{ *testing.M }

func (m stopsBroker) Run() int {
	defer kafkatest.Stop()
	return m.M.Run()
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(stopsBroker{m}) }

// player is a member whose leader tells each peer "<its own note> of <number of peers>".
type player struct {
	*Member
	t      *testing.T
	stop   context.CancelFunc
	result chan error

	mu       sync.Mutex
	note     string
	got      []Assignment
	peers    []Peer
	gates    map[string]chan struct{}
	waiting  map[string]bool
	balanced error
}

// newPlayer's session is so long that no test can pass by waiting it out.
func newPlayer(t *testing.T, c *kafkatest.Cluster, note string, settings ...config.Source) *player {
	t.Helper()
	cfg, err := config.New(append([]config.Source{config.Map{
		"application.id": c.Name("group"), "bootstrap.servers": c.Addr(), "heartbeat.interval.ms": 30, "session.timeout.ms": 240_000,
	}}, settings...)...)
	require.NoError(t, err)
	p := &player{t: t, note: note, result: make(chan error, 1), gates: map[string]chan struct{}{}, waiting: map[string]bool{}}
	p.Member, err = New(cfg.MainConsumer(), conn.Env{}, note, c.Name("group"), p)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func start(t *testing.T, c *kafkatest.Cluster, note string, settings ...config.Source) *player {
	t.Helper()
	return newPlayer(t, c, note, settings...).run()
}

func (p *player) run() *player {
	ctx, stop := context.WithCancel(p.t.Context())
	p.stop = stop
	go func() { p.result <- p.Run(ctx) }()
	return p
}

func (p *player) Report() Report {
	p.pass("report")
	p.mu.Lock()
	defer p.mu.Unlock()
	r := Report{Topics: []string{"in"}, UserData: []byte(p.note)}
	if len(p.got) > 0 {
		r.Owned = p.got[len(p.got)-1].Partitions
	}
	return r
}

func (p *player) Balance(_ context.Context, _ int32, peers []Peer) (map[string]Assignment, error) {
	p.pass("balance")
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peers = peers
	plan := map[string]Assignment{}
	for i, peer := range peers {
		plan[peer.MemberID] = Assignment{
			Partitions: []record.TopicPartition{{Topic: "in", Partition: int32(i)}},
			UserData:   fmt.Appendf(nil, "%s of %d", peer.UserData, len(peers)),
		}
	}
	return plan, p.balanced
}

func (p *player) Assigned(_ Identity, a Assignment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.got = append(p.got, a)
}

// hold makes the next call of a step block until release.
func (p *player) hold(step string) (release func()) {
	gate := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gates[step], p.waiting[step] = gate, false
	return func() { close(gate) }
}

func (p *player) pass(step string) {
	p.mu.Lock()
	gate := p.gates[step]
	delete(p.gates, step)
	p.waiting[step] = gate != nil
	p.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-p.t.Context().Done():
		}
	}
}

func (p *player) awaitHeld(step string) {
	p.t.Helper()
	eventually(p.t, "a call of "+step, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.waiting[step]
	})
}

func (p *player) say(note string) {
	p.mu.Lock()
	p.note = note
	p.mu.Unlock()
	p.Rejoin()
}

func (p *player) history() (notes []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.got {
		notes = append(notes, string(a.UserData))
	}
	return notes
}

// expect waits until the latest assignment says want.
func (p *player) expect(want string) *player {
	p.t.Helper()
	eventually(p.t, want, func() bool {
		select {
		case err := <-p.result:
			require.FailNow(p.t, "Run ended", "while waiting for %q: %v", want, err)
		default:
		}
		notes := p.history()
		return len(notes) > 0 && notes[len(notes)-1] == want
	})
	return p
}

func (p *player) ended() error {
	p.t.Helper()
	select {
	case err := <-p.result:
		return err
	case <-time.After(testTimeout):
		require.FailNow(p.t, "Run did not end")
		return nil
	}
}

// pair returns a settled group's leader "a" and follower "b", which has the given settings.
func pair(t *testing.T, c *kafkatest.Cluster, settings ...config.Source) (a, b *player) {
	t.Helper()
	a = start(t, c, "a").expect("a of 1")
	b = start(t, c, "b", settings...).expect("b of 2")
	return a.expect("a of 2"), b
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}

func within(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func adminOf(t *testing.T, c *kafkatest.Cluster) *admin.Client {
	t.Helper()
	cfg, err := config.NewReader(config.Map{"bootstrap.servers": c.Addr()})
	require.NoError(t, err)
	client, err := admin.New(cfg.Admin(), conn.Env{}, "test")
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func awaitGroup(t *testing.T, c *kafkatest.Cluster, state string, members int) (g admin.Group) {
	t.Helper()
	client, ctx := adminOf(t, c), within(t)
	eventually(t, fmt.Sprintf("%s with %d members", state, members), func() bool {
		var err error
		g, err = client.DescribeGroup(ctx, c.Name("group"))
		require.NoError(t, err)
		return g.State == state && len(g.Members) == members
	})
	return g
}

func committed(t *testing.T, c *kafkatest.Cluster, like map[record.TopicPartition]record.Commit) map[record.TopicPartition]record.Commit {
	t.Helper()
	got, err := adminOf(t, c).Committed(within(t), c.Name("group"), true, slices.Collect(maps.Keys(like)))
	require.NoError(t, err)
	return got
}

func at(topic string, offset int64) map[record.TopicPartition]record.Commit {
	return map[record.TopicPartition]record.Commit{{Topic: topic}: {Offset: offset, Metadata: "meta"}}
}

// evict removes a member as an operator's tool would.
func evict(t *testing.T, c *kafkatest.Cluster, p *player) {
	t.Helper()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Group, req.Members = c.Name("group"), []kmsg.LeaveGroupRequestMember{{MemberID: p.Identity().MemberID}}
	resp, err := req.RequestWith(within(t), c.Client(t))
	require.NoError(t, err)
	require.NoError(t, responseError(resp))
}

func via(p *kafkatest.Proxy) config.Map { return config.Map{"bootstrap.servers": p.Addr()} }

// each runs f on every broker, beside the other tests.
func each(t *testing.T, f func(t *testing.T, c *kafkatest.Cluster)) {
	t.Parallel()
	kafkatest.Each(t, f)
}
