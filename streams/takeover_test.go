package streams_test

import (
	"encoding/base64"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// Java commits a partition's time, but none for its operators. The filtered record shows that the
// partition's would not do.
func TestClosedWindowsStayClosedAfterACommitByJava(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	in := c.CreateTopic(t, "in", 1)
	b := streams.NewBuilder()
	wanted := streams.From(b, textTopic(in)).Filter(func(key, _ string) bool { return key != "noise" })
	streams.WindowBy(wanted.GroupByKey(), streams.Tumbling(time.Minute, 90*time.Second)).Count("n")
	topology := build(t, b)
	c.ProduceAt(t, eventAt(in, 0, "a", 0), eventAt(in, 0, "a", 150*time.Second), eventAt(in, 0, "noise", time.Hour))
	newInstance(t, c, topology).toEnd()

	var commit kadm.Offsets
	metadata := binary.BigEndian.AppendUint64([]byte{2}, uint64(anHourAgo.Add(time.Hour).UnixMilli()))
	commit.Add(kadm.Offset{Topic: in, At: 3, LeaderEpoch: -1, Metadata: base64.StdEncoding.EncodeToString(metadata)})
	require.NoError(t, kadm.NewClient(c.Client(t)).CommitAllOffsets(t.Context(), c.Name("app"), commit))

	c.ProduceAt(t, eventAt(in, 0, "a", 59*time.Second), eventAt(in, 0, "a", time.Minute))
	assert.Equal(t, map[string]int64{"late": 1}, newInstance(t, c, topology).toEnd().Dropped)
}

func TestAForeignKeyJoinDeletesResultsThatItsStoreNeverHad(t *testing.T) {
	b := streams.NewBuilder()
	streams.JoinForeignKey(streams.FromTable(b, textTopic("carts")), streams.FromTable(b, textTopic("customers")), "owned",
		func(_, customer string) (string, bool) { return customer, true },
		func(_, _, name string) (string, error) { return name, nil }, streams.WithoutChangelog()).To(textTopic("out"))
	d := drive(t, b)
	customers, out := testutil.Input(d, textTopic("customers")), testutil.Output(d, textTopic("out"))
	require.NoError(t, customers.Send("c", "ann"))
	require.NoError(t, testutil.Input(d, textTopic("carts")).Send("k", "c"))
	require.NoError(t, d.Restart())
	require.NoError(t, customers.SendRecord(streams.Record[string, string]{Key: "c", NullValue: true}))
	assert.Equal(t, []string{"k=ann", "k=null"}, pairs(t, out))
}
