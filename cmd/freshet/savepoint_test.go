package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/internal/runtime/savepoint"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func (a *testApp) savepoint(command, place string, args ...string) (string, error) {
	a.t.Helper()
	return tool(a.t, append([]string{"savepoint", command, place, "--brokers", a.Addr(), "--application-id", a.id}, args...)...)
}

func (a *testApp) save(place string) string {
	a.t.Helper()
	_, err := a.savepoint("create", place)
	require.NoError(a.t, err)
	return place
}

func (a *testApp) restore(place string, args ...string) string {
	a.t.Helper()
	out, err := a.savepoint("restore", place, append(args, "--execute")...)
	require.NoError(a.t, err)
	return out
}

func (a *testApp) clone(name string) *testApp { return newTestApp(a.t, a.Cluster, a.Name(name)) }

func (a *testApp) instanceOf(topology *streams.Topology, extras ...any) *apptest.Instance {
	return apptest.New(a.t, a.Cluster, topology, append(extras, config.Map{config.ApplicationID: a.id})...)
}

func (a *testApp) partitions(topic string) int32 {
	topics, err := a.admin.Topics(a.t.Context(), topic)
	require.NoError(a.t, err)
	return topics[topic].Partitions
}

func (a *testApp) access() savepoint.Cluster {
	access := manifest.Access{Admin: a.admin, Reader: a.cfg.RestoreConsumer(), Writer: a.cfg.Admin(), ClientID: "test"}
	return savepoint.Cluster{Access: access, Config: a.cfg, Timeout: time.Minute, Progress: func(string, int64, int64) {}}
}

func openSavepoint(t *testing.T, text string) *savepoint.Savepoint {
	place, err := openPlace(text)
	require.NoError(t, err)
	s, err := savepoint.Open(t.Context(), place)
	require.NoError(t, err)
	return s
}

func wordCount(t *testing.T, in, out string) *streams.Topology {
	b := streams.NewBuilder()
	words := streams.FlatMapValues(streams.From(b, apptest.TextTopic(in)), func(_, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	})
	streams.GroupBy(words, func(_, word string) string { return word }).Count("counts").To(apptest.CountTopic(out))
	return apptest.Build(t, b)
}

// book returns Newton's Opticks, or on the embedded broker its start.
func book(t *testing.T, c *kafkatest.Cluster) []string {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	require.NoError(t, err)
	lines := strings.Split(string(text), "\n")
	if c.Fake != nil {
		return lines[:1500]
	}
	return lines
}

func linesOf(topic string, lines []string) (records []*kgo.Record) {
	for _, line := range lines {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(line), Value: []byte(line)})
	}
	return records
}

// reader is word count, with a book that it is given a few lines at a time.
type reader struct {
	*testApp
	in    string
	lines []string
	sent  []*kgo.Record
	want  map[string]int64
	apps  []*apptest.Instance
}

// newReader starts two instances that commit and purge all the time, and has them read a third of the book.
func newReader(t *testing.T, c *kafkatest.Cluster) *reader {
	r := &reader{testApp: newTestApp(t, c, c.Name("words")), in: c.CreateTopic(t, "lines", 4), lines: book(t, c), want: map[string]int64{}}
	// The book ends with each of its words once more, so that a clone's own output has every count.
	for word := range strings.FieldsSeq(strings.Join(r.lines, " ")) {
		if r.want[word]++; r.want[word] == 1 {
			r.want[word]++
		}
	}
	third := len(r.lines) / 3
	for words := range slices.Chunk(slices.Sorted(maps.Keys(r.want)), 100) {
		r.lines = append(r.lines, strings.Join(words, " "))
	}
	topology := wordCount(t, r.in, c.CreateTopic(t, "counts", 1))
	for range 2 {
		r.apps = append(r.apps, r.instanceOf(topology, config.Map{config.CommitIntervalMs: 5, config.RepartitionPurgeIntervalMs: 100}).Start())
	}
	r.send(third)
	r.apps[0].Await("a first count", func() bool { return r.counted() > 0 })
	return r
}

func (r *reader) counted() int64 {
	return r.apps[0].Totals().Repartitioned + r.apps[1].Totals().Repartitioned
}

func (r *reader) send(lines int) {
	page := linesOf(r.in, r.lines[len(r.sent):min(len(r.lines), len(r.sent)+lines)])
	r.Produce(r.t, page...)
	r.sent = append(r.sent, page...)
}

// during sends lines for as long as save runs, but never the book's end. It then stops the app and sends the rest.
func (r *reader) during(save func() error) {
	saved := make(chan error, 1)
	go func() { saved <- save() }()
	for len(saved) == 0 && len(r.sent) < len(r.lines)*4/5 {
		r.send(1)
	}
	require.NoError(r.t, <-saved)
	for _, app := range r.apps {
		app.Stop()
	}
	r.send(len(r.lines))
}

func (r *reader) checkFinishedBy(a *testApp) {
	out := r.CreateTopic(r.t, "counts-"+rand.Text()[:6], 1)
	a.instanceOf(wordCount(r.t, r.in, out)).ToEnd()
	apptest.AwaitCounts(r.t, r.Cluster, out, r.want)
}

func saveWordCountAndFinishInClones(t *testing.T, c *kafkatest.Cluster, place string) {
	r := newReader(t, c)
	r.during(func() error { _, err := r.savepoint("create", place); return err })
	read := map[record.TopicPartition]int64{}
	for tp, last := range openSavepoint(t, place).Commits() {
		if tp.Topic == r.in {
			read[tp] = last.Offset
		}
	}
	require.NoError(t, r.admin.Purge(t.Context(), read))
	clone := r.clone("five")
	out, err := clone.savepoint("restore", place, "--partitions", "5")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)lines\S* 4 the saved offsets\n.*-counts-changelog 4 -> 5 [1-9][\d,]* create\n.*Dry run`, out)
	require.Empty(t, clone.remaining())
	clone.restore(place, "--partitions", "5")
	r.checkFinishedBy(clone)
	assert.EqualValues(t, 5, clone.partitions(clone.id+"-counts-changelog"))

	// A new topic of the same name has only the lines that were unread.
	require.NoError(t, r.admin.DeleteTopics(t.Context(), r.in))
	clone = r.clone("anew")
	_, err = clone.savepoint("restore", place)
	require.ErrorContains(t, err, "create it first")
	c.CreateExactTopic(t, r.in, 3)
	var unread []string
	for _, line := range r.sent {
		if line.Offset >= read[record.TopicPartition{Topic: r.in, Partition: line.Partition}] {
			unread = append(unread, string(line.Value))
		}
	}
	require.Less(t, len(unread), len(r.sent))
	c.Produce(t, linesOf(r.in, unread)...)
	assert.Contains(t, clone.restore(place, "--partitions", "5"), "its start, since it is another topic")
	r.checkFinishedBy(clone)
}

func TestWordCountIsSavedWhileItRunsAndClonesFinishTheBook(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		saveWordCountAndFinishInClones(t, c, filepath.Join(t.TempDir(), "a b", "né"))
	})
}

// watchedPlace calls before at each write, or each read, of a file of records.
type watchedPlace struct {
	savepoint.Place
	beforePut, beforeGet func() error
}

func (p watchedPlace) Put(ctx context.Context, name string, data []byte) error {
	if p.beforePut != nil && strings.HasSuffix(name, ".zst") {
		if err := p.beforePut(); err != nil {
			return err
		}
	}
	return p.Place.Put(ctx, name, data)
}

func (p watchedPlace) Get(ctx context.Context, name string) ([]byte, error) {
	if p.beforeGet != nil && strings.HasSuffix(name, ".zst") {
		if err := p.beforeGet(); err != nil {
			return nil, err
		}
	}
	return p.Place.Get(ctx, name)
}

func TestASlowSaveIsWholeThoughTheAppCompactsAndPurgesMeanwhile(t *testing.T) {
	t.Parallel()
	c, dir := kafkatest.Embedded(t), t.TempDir()
	r := newReader(t, c)
	var mu sync.Mutex
	var writes int
	// Each of the first files is written only once the app has got further, and its logs have shrunk.
	slow := watchedPlace{Place: savepoint.Dir(dir), beforePut: func() error {
		mu.Lock()
		defer mu.Unlock()
		if writes++; writes <= 16 {
			before := r.counted()
			r.send(20)
			r.apps[0].Await("more counts", func() bool { return r.counted() > before })
			commits, err := r.admin.AllCommitted(t.Context(), r.id, false)
			consumed := map[record.TopicPartition]int64{}
			for tp, last := range commits {
				if tp.Topic != r.in {
					consumed[tp] = last.Offset
				}
			}
			c.Fake.Compact()
			return errors.Join(err, r.admin.Purge(t.Context(), consumed))
		}
		return nil
	}}
	_, err := savepoint.Create(t.Context(), r.access(), slow)
	r.during(func() error { return err })
	clone := r.clone("clone")
	clone.restore(dir)
	r.checkFinishedBy(clone)
}

// tally is an app that counts each key of its input, and hands each record to a sink.
type tally struct {
	*testApp
	in, out string
	sink    *downSink
}

type downSink struct {
	testutil.Sink[string, string]
	down atomic.Bool
}

func (s *downSink) Write(ctx context.Context, b streams.Batch[string, string]) error {
	if s.down.Load() {
		return serde.Outage(errors.New("the database is down"))
	}
	return s.Sink.Write(ctx, b)
}

func (s *downSink) values() (values []string) {
	for _, r := range s.Records() {
		values = append(values, r.Key+"="+r.Value)
	}
	slices.Sort(values)
	return values
}

func newTally(t *testing.T, c *kafkatest.Cluster) *tally {
	return &tally{newTestApp(t, c, c.Name("tally")), c.CreateTopic(t, "in", 4), c.CreateTopic(t, "out", 1), new(downSink)}
}

func (a *tally) instance(extras ...any) *apptest.Instance {
	b := streams.NewBuilder()
	in := streams.From(b, apptest.TextTopic(a.in))
	in.GroupByKey().Count("counts").To(apptest.CountTopic(a.out))
	streams.ToSink(in, "rows", a.sink)
	return a.instanceOf(apptest.Build(a.t, b), extras...)
}

func (a *tally) as(name string) *tally {
	return &tally{a.clone(name), a.in, a.CreateTopic(a.t, "out-of-"+name, 1), new(downSink)}
}

const letters = "abcdefghijklmnopqrstuvwxyz"

// round returns a record for each letter, with that value.
func round(value int) (pairs []string) {
	for _, letter := range letters {
		pairs = append(pairs, fmt.Sprintf("%c=%d", letter, value))
	}
	return pairs
}

func rounds(values ...int) (pairs []string) {
	for _, value := range values {
		pairs = append(pairs, round(value)...)
	}
	slices.Sort(pairs)
	return pairs
}

func (a *tally) send(value int) { a.Produce(a.t, apptest.Records(a.in, round(value)...)...) }

func (a *tally) checkCounts(n int64) {
	a.t.Helper()
	want := map[string]int64{}
	for _, letter := range letters {
		want[string(letter)] = n
	}
	apptest.AwaitCounts(a.t, a.Cluster, a.out, want)
}

// runWhileTheSinkIsDown leaves a round's rows waiting in the sink's topic.
func (a *tally) runWhileTheSinkIsDown(value int, extras ...any) {
	a.sink.down.Store(true)
	defer a.sink.down.Store(false)
	a.send(value)
	app := a.instance(extras...).Start()
	app.Await("the round", func() bool { return app.Totals().Processed == int64(len(letters)) })
	app.Stop()
}

func TestARollbackAndACloneGoOnFromTheSavepoint(t *testing.T) {
	t.Parallel()
	apptest.EachGuarantee(t, func(t *testing.T, c *kafkatest.Cluster, guarantee config.Map) {
		a, place, disk := newTally(t, c), t.TempDir(), config.Map{config.StateDir: t.TempDir()}
		_, err := a.savepoint("create", place)
		require.ErrorContains(t, err, "check its id")
		a.send(1)
		a.instance(guarantee, disk).ToEnd()
		a.runWhileTheSinkIsDown(2, guarantee, disk)
		a.save(place)
		_, err = a.savepoint("create", place)
		require.ErrorContains(t, err, "holds a savepoint already")

		a.send(3)
		app := a.instance(guarantee, disk).Start()
		app.Await("all rows", func() bool { return len(a.sink.Records()) == 3*len(letters) })
		a.checkCounts(3)
		_, err = a.savepoint("restore", place, "--overwrite", "--execute")
		require.ErrorContains(t, err, "is running")
		app.Stop()
		_, err = a.savepoint("restore", place, "--execute")
		require.ErrorContains(t, err, "add --overwrite")

		// The disk has counted the third round, which is now read again.
		assert.Contains(t, a.restore(place, "--overwrite"), "keep, with its sink's checkpoint")
		a.send(4)
		a.instance(guarantee, disk).ToEnd()
		a.checkCounts(4)
		assert.Equal(t, rounds(1, 2, 3, 3, 4), a.sink.values(), "only what came after the savepoint is repeated")

		clone := a.as("clone")
		assert.Contains(t, clone.restore(place, "--partitions", "5"), "the saved offsets; routed to 5 tasks")
		clone.instance(guarantee).ToEnd()
		clone.checkCounts(4)
		assert.Equal(t, rounds(2, 3, 4), clone.sink.values())

		// An app that routes its input can be saved too.
		again, third := clone.save(t.TempDir()), a.as("third")
		third.restore(again, "--partitions", "4")
		a.send(5)
		third.instance(guarantee).ToEnd()
		third.checkCounts(5)
	})
}

func TestStateFollowsTheProducersPartitionerIntoANewInput(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	a := newTally(t, c)
	send := func(partitions int32) {
		records := apptest.Records(a.in, round(1)...)
		for _, r := range records {
			r.Partition = record.PartitionerNamed("crc32").Place(r.Key, partitions)
		}
		c.ProduceAt(t, records...)
	}
	send(4)
	a.instance().ToEnd()
	place := a.save(t.TempDir())
	require.NoError(t, a.admin.DeleteTopics(t.Context(), a.in))
	c.CreateExactTopic(t, a.in, 7)
	send(7)
	assert.NotContains(t, a.restore(place, "--partitions", "7", "--overwrite"), "routed")
	a.instance().ToEnd()
	a.checkCounts(2)
}

func TestACopyOfTheInputIsNotCountedTwiceUnasked(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a, began := newTally(t, c), time.Now().Add(-time.Hour)
		send := func(value int) {
			records := apptest.Records(a.in, round(value)...)
			for _, r := range records {
				r.Timestamp = began.Add(time.Duration(value) * time.Minute)
			}
			c.Produce(t, records...)
		}
		send(1)
		send(2)
		a.instance().ToEnd()
		place := a.save(t.TempDir())
		require.NoError(t, a.admin.DeleteTopics(t.Context(), a.in))
		c.CreateExactTopic(t, a.in, 4)
		send(1)
		same, all := a.as("same"), a.as("all")
		_, err := same.savepoint("restore", place, "--execute")
		require.ErrorContains(t, err, "may count twice")
		_, err = same.savepoint("restore", place, "--new-input", "offsets", "--execute")
		require.ErrorContains(t, err, "does not reach the saved offset")
		require.Empty(t, same.remaining())

		send(2)
		send(3)
		same.restore(place, "--new-input", "offsets", "--partitions", "5")
		same.instance().ToEnd()
		same.checkCounts(3)
		all.restore(place, "--new-input", "start")
		all.instance().ToEnd()
		all.checkCounts(5)
	})
}

func TestAnAppDoesNotStartOnHalfARestore(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		a := newTally(t, c)
		a.send(1)
		a.instance().ToEnd()
		place := a.save(t.TempDir())
		var failing atomic.Bool
		s, err := savepoint.Open(t.Context(), watchedPlace{Place: savepoint.Dir(place), beforeGet: func() error {
			if failing.Load() {
				return errors.New("the disk has gone")
			}
			return nil
		}})
		require.NoError(t, err)
		r, err := savepoint.Prepare(t.Context(), a.access(), s, savepoint.Options{})
		require.NoError(t, err)
		failing.Store(true)
		require.ErrorContains(t, r.Execute(t.Context()), "half done")

		require.ErrorContains(t, a.instance().Start().Wait(), "has begun and not ended")
		_, err = a.savepoint("create", t.TempDir())
		require.ErrorContains(t, err, "has begun and not ended")
		a.restore(place)
		a.send(2)
		a.instance().ToEnd()
		a.checkCounts(2)
	})
}

func TestRecordsThatAnAppSendsItselfAreCountedOnce(t *testing.T) {
	t.Parallel()
	c := kafkatest.Embedded(t)
	a, via := newTally(t, c), c.CreateTopic(t, "via", 2)
	b := streams.NewBuilder()
	streams.From(b, apptest.TextTopic(a.in)).To(apptest.TextTopic(via))
	streams.From(b, apptest.TextTopic(via)).GroupByKey().Count("counts").To(apptest.CountTopic(a.out))
	topology := apptest.Build(t, b)
	a.send(1)
	a.instanceOf(topology).ToEnd()
	c.Produce(t, apptest.Records(via, round(2)...)...) // These wait at the cut.
	place := a.save(t.TempDir())
	a.send(3)
	a.instanceOf(topology).ToEnd()
	_, err := a.savepoint("restore", place, "--overwrite", "--execute")
	require.ErrorContains(t, err, "--loops skip")
	a.restore(place, "--overwrite", "--loops", "skip")
	a.send(4)
	a.instanceOf(topology).ToEnd()
	a.checkCounts(4)
}

func TestASaveThatFailsLeavesNoSavepoint(t *testing.T) {
	t.Parallel()
	a, dir := newTally(t, kafkatest.Embedded(t)), t.TempDir()
	a.send(1)
	a.instance().ToEnd()
	var writes atomic.Int64
	_, err := savepoint.Create(t.Context(), a.access(), watchedPlace{Place: savepoint.Dir(dir), beforePut: func() error {
		if writes.Add(1) > 2 {
			return errors.New("the disk is full")
		}
		return nil
	}})
	require.ErrorContains(t, err, "the disk is full")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)

	require.NoError(t, a.admin.DeleteTopics(t.Context(), a.id+"-counts-changelog"))
	_, err = a.savepoint("create", dir)
	require.ErrorContains(t, err, "is missing")
	a.CreateExactTopic(t, a.id+"-counts-changelog", 4)
	_, err = a.savepoint("create", dir)
	require.ErrorContains(t, err, "was deleted and created again")
}

func refuseDamage(t *testing.T, c *kafkatest.Cluster, text string) {
	a, ctx := newTally(t, c), t.Context()
	a.send(1)
	a.instance().ToEnd()
	var file string
	for _, topic := range openSavepoint(t, a.save(text)).Topics {
		if topic.Name == a.id+"-counts-changelog" {
			file = topic.Partitions[3].Files[0].Name
		}
	}
	place, err := openPlace(text)
	require.NoError(t, err)
	clone := a.as("clone")
	for _, name := range []string{file, "savepoint.json"} {
		whole, err := place.Get(ctx, name)
		require.NoError(t, err)
		altered := slices.Clone(whole)
		altered[len(altered)/2] ^= 1
		for want, damage := range map[string]func() error{
			"is missing|holds no savepoint": func() error { return place.Remove(ctx, name) },
			"has been cut":                  func() error { return place.Put(ctx, name, whole[:len(whole)-1]) },
			"altered":                       func() error { return place.Put(ctx, name, altered) },
		} {
			require.NoError(t, damage())
			_, err := clone.savepoint("restore", text, "--execute")
			require.ErrorContains(t, err, name)
			assert.Regexp(t, want, err.Error())
			require.NoError(t, place.Put(ctx, name, whole))
		}
	}
	assert.Empty(t, clone.remaining())
	clone.restore(text)
}

func TestADamagedFileIsRefusedByNameBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) { refuseDamage(t, c, t.TempDir()) })
}

func TestAnAppHoldsItsCommitsWhenAsked(t *testing.T) {
	t.Parallel()
	a := newTally(t, kafkatest.Embedded(t))
	app, client := a.instance().Start().AwaitRunning(), manifest.NewClient(a.access().Access, a.id)
	// An app that has heard the request commits none of a round, however long it is given.
	var sent int64
	app.Await("a hold", func() bool {
		require.NoError(t, client.RequestHold(t.Context(), manifest.LongestHold))
		a.send(1)
		sent++
		for range 100 {
			if time.Sleep(10 * time.Millisecond); app.Totals().Processed == sent*int64(len(letters)) {
				return false
			}
		}
		return true
	})
	require.NoError(t, client.RequestHold(t.Context(), 0))
	a.checkCounts(sent)
}
