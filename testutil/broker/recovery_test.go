package broker_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/testutil/broker"
)

// afterCrash returns what a running broker's directory would hold if it were killed now.
func afterCrash(t *testing.T, dir string) string {
	t.Helper()
	image := t.TempDir()
	require.NoError(t, os.CopyFS(image, os.DirFS(dir)))
	return image
}

func begin(t *testing.T, client *kgo.Client, value string) {
	t.Helper()
	require.NoError(t, client.BeginTransaction())
	require.NoError(t, client.ProduceSync(t.Context(), record("t", value)).FirstErr())
}

func commit(t *testing.T, c *kafkatest.Cluster, value string) *kgo.Client {
	t.Helper()
	client := c.Client(t, kgo.TransactionalID("app"))
	begin(t, client, value)
	require.NoError(t, client.EndTransaction(t.Context(), kgo.TryCommit))
	return client
}

func TestRestartKeepsRecordsAndOffsets(t *testing.T) {
	for _, how := range []string{"clean", "crash"} {
		t.Run(how, func(t *testing.T) {
			dir := t.TempDir()
			b, c := start(t, broker.DataDir(dir), broker.AutoCreateTopics())
			client := c.Client(t, kgo.AllowAutoTopicCreation())
			require.NoError(t, client.ProduceSync(t.Context(), record("t", "a"), record("t", "b")).FirstErr())
			var offsets kadm.Offsets
			offsets.AddOffset("t", 0, 1, -1)
			require.NoError(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "g", offsets))
			if how == "crash" {
				dir = afterCrash(t, dir)
			}
			b.Close()

			_, c = start(t, broker.DataDir(dir))
			c.Produce(t, record("t", "c"))
			assert.Equal(t, []string{"a", "b", "c"}, values(t, c, "t"))
			fetched, err := kadm.NewClient(c.Client(t)).FetchOffsets(t.Context(), "g")
			require.NoError(t, err)
			assert.EqualValues(t, 1, fetched["t"][0].At)
		})
	}
}

func TestCrashAbortsOpenTransactions(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, broker.DataDir(dir))
	require.NoError(t, b.CreateTopic("t", 1))
	producer := commit(t, c, "before")
	begin(t, producer, "open")
	id, epoch, err := producer.ProducerID(t.Context())
	require.NoError(t, err)

	dir = afterCrash(t, dir)
	_, c = start(t, broker.DataDir(dir))
	end := &kmsg.EndTxnRequest{TransactionalID: "app", ProducerID: id, ProducerEpoch: epoch, Commit: true}
	resp, err := end.RequestWith(t.Context(), c.Client(t))
	require.NoError(t, err)
	assert.ErrorIs(t, kerr.ErrorForCode(resp.ErrorCode), kerr.ProducerFenced, "the aborted transaction must not seem to commit")
	commit(t, c, "after")
	assert.Equal(t, []string{"before", "after"}, values(t, c, "t"))

	_, c = start(t, broker.DataDir(afterCrash(t, dir)))
	commit(t, c, "last")
	assert.Equal(t, []string{"before", "after", "last"}, values(t, c, "t"))
}

// A clean stop saves an open transaction, and a start forgets that it was saved.
func TestCrashAbortsATransactionKeptByACleanStop(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, broker.DataDir(dir))
	require.NoError(t, b.CreateTopic("t", 1))
	begin(t, commit(t, c, "before"), "open")
	b.Close()
	start(t, broker.DataDir(dir))

	_, c = start(t, broker.DataDir(afterCrash(t, dir)))
	commit(t, c, "after")
	assert.Equal(t, []string{"before", "after"}, values(t, c, "t"))
}
