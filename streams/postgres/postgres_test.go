package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/pgtest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/postgres"
	"github.com/freshet-go/freshet/testutil"
)

type database struct {
	*pgtest.Server
	pool *pgxpool.Pool
}

func (db database) exec(t *testing.T, sql string) {
	t.Helper()
	_, err := db.pool.Exec(t.Context(), sql)
	require.NoError(t, err)
}

// texts runs a query of one column.
func (db database) texts(t *testing.T, sql string) []string {
	t.Helper()
	rows, _ := db.pool.Query(t.Context(), sql) // CollectRows has its error.
	texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	return texts
}

// The cases share a server and take turns, since one crashes it.
func TestOnARealServer(t *testing.T) {
	kafkatest.RequireKafka(t)
	t.Parallel()
	server, err := pgtest.Start(t.Context())
	require.NoError(t, err)
	defer server.Close()
	pool, err := pgxpool.New(t.Context(), server.DSN())
	require.NoError(t, err)
	defer pool.Close()
	for _, c := range []struct {
		name string
		run  func(*testing.T, database)
	}{
		{"types", testTypes}, {"plain", testPlainTypes}, {"text", testTextStaysText}, {"encoding", testAnotherEncoding}, {"upserts", testUpserts}, {"refusals", testRefusals},
		{"mistakes", testMistakes}, {"frozen", testFrozenWriter}, {"crash", testCrash},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, database{server, pool}) })
	}
}

// write makes one transaction under a new checkpoint.
func write[K, V any](t *testing.T, sink streams.Sink[K, V], records ...streams.Record[K, V]) error {
	id := uuid.NewString()
	if _, err := sink.Checkpoint(t.Context(), id); err != nil {
		return err
	}
	err := sink.Write(t.Context(), streams.Batch[K, V]{Records: records, ID: id, To: "done"})
	checkpoint, readErr := sink.Checkpoint(t.Context(), id)
	require.NoError(t, readErr)
	assert.Equal(t, err == nil, checkpoint == "done")
	return err
}

type audit struct{ HTTPStatus int16 }

type everything struct {
	audit
	OrderID uuid.UUID
	Price   string `db:"amount"`
	Paid    bool
	Ratio   float64
	At      time.Time
	Took    time.Duration
	Blob    []byte
	Tags    []string
	Details map[string]int
	Mood    string
	Note    *string
	Rank    serde.Optional[int]
	Ignored chan int `db:"-"`
}

func testTypes(t *testing.T, db database) {
	db.exec(t, `CREATE TYPE mood AS ENUM ('good'); CREATE TABLE everything (k int PRIMARY KEY, http_status smallint, order_id uuid, amount numeric, paid bool,
		ratio float8, at timestamptz, took interval, blob bytea, tags text[], details jsonb, mood mood, note text, rank int); CREATE TABLE loose (LIKE everything)`)
	full := everything{
		audit{404}, uuid.UUID{15: 1}, "1.50", true, 0.25, time.Unix(1761372000, 0), time.Minute, []byte{0, '\\'},
		[]string{"a,b", "c\\"}, map[string]int{"n": 1}, "good", new(""), serde.Some(3), nil,
	}
	empty := everything{Price: "0", Mood: "good", At: time.Unix(0, 0)}
	for _, c := range []struct {
		table string
		sink  func(*pgxpool.Pool, string, ...postgres.Option) streams.Sink[int, everything]
	}{{"everything", postgres.Append[int, everything]}, {"everything", postgres.Upsert[int, everything]}, {"loose", postgres.Upsert[int, everything]}} {
		db.exec(t, "TRUNCATE "+c.table)
		type record = streams.Record[int, everything]
		require.NoError(t, write(t, c.sink(db.pool, c.table, postgres.Key("k")), record{Key: 1, Value: full}, record{Key: 2, Value: empty}))
		assert.Equal(t, []string{
			`[404, "00000000-0000-0000-0000-000000000001", 1.50, true, 0.25, 1761372000, "00:01:00", "\\x005c", ["a,b", "c\\"], {"n": 1}, "good", "", 3]`,
			`[0, "00000000-0000-0000-0000-000000000000", 0, false, 0, 0, "00:00:00", null, null, null, "good", null, null]`,
		}, db.texts(t, `SELECT jsonb_build_array(http_status, order_id, amount, paid, ratio, extract(epoch FROM at)::bigint, took, blob, tags, details, mood, note, rank)::text
			FROM `+c.table+` ORDER BY k`))
	}
}

// These go in COPY's binary format, unless a column has another type.
func testPlainTypes(t *testing.T, db database) {
	type plain struct {
		Small, Large int
		Name         serde.Optional[string]
		Paid         bool
		Ratio        float64
		At           time.Time
	}
	type record = streams.Record[int32, plain]
	long := strings.Repeat("\\\t", 100_000)
	records := []record{{NullKey: true, Value: plain{At: time.Unix(0, 0)}}, {NullValue: true}}
	want := []string{`[null, 0, 0, null, false, 0, 0.000000]`}
	for i := range 3000 {
		name := []string{"", "a\tb\nc\r\\", "größe", `\.`}[i%4]
		if i == 5 {
			name = long
		}
		records = append(records, record{Key: int32(i), Value: plain{-i, -1 << 62, serde.Some(name), true, 0.25, time.UnixMicro(1761372000_000001)}})
		want = append(want, fmt.Sprintf(`[%d, %d, %d, %q, true, 0.25, 1761372000.000001]`, i, -i, -1<<62, name))
	}
	for _, large := range []string{"bigint", "numeric"} {
		db.exec(t, "CREATE TABLE plain (k int, small smallint, large "+large+", name varchar, paid bool, ratio float8, at timestamptz)")
		sink := postgres.Append[int32, plain](db.pool, "plain", postgres.Key("k"))
		require.NoError(t, write(t, sink, records...))
		require.NoError(t, write(t, sink, record{NullValue: true}))
		for _, bad := range []plain{{Small: 1 << 15}, {Name: serde.Some("\x00")}, {Name: serde.Some("\xff")}} {
			assert.ErrorIs(t, write(t, sink, append(records, record{Value: bad})...), streams.ErrRefused)
		}
		assert.Equal(t, want, db.texts(t, "SELECT jsonb_build_array(k, small, large, name, paid, ratio, extract(epoch FROM at))::text FROM plain ORDER BY k NULLS FIRST"))
		db.exec(t, "DROP TABLE plain")
	}
}

func testAnotherEncoding(t *testing.T, db database) {
	db.exec(t, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	pool, err := pgxpool.New(t.Context(), strings.Replace(db.DSN(), "/postgres?", "/latin?", 1))
	require.NoError(t, err)
	defer pool.Close()
	db.pool = pool
	db.exec(t, "CREATE TABLE words (k text, v text)")
	for _, newSink := range []func(*pgxpool.Pool, string, ...postgres.Option) streams.Sink[string, string]{postgres.Append[string, string], postgres.Upsert[string, string]} {
		db.exec(t, "TRUNCATE words")
		sink := newSink(pool, "words", postgres.Key("k"), postgres.Value("v"))
		require.NoError(t, write(t, sink, textRecord{Value: "ö"}))
		assert.ErrorIs(t, write(t, sink, textRecord{Value: "茶"}), streams.ErrRefused)
		assert.Equal(t, []string{"f6"}, db.texts(t, "SELECT to_hex(ascii(v)) FROM words"))
	}
}

type textRecord = streams.Record[string, string]

func testTextStaysText(t *testing.T, db database) {
	db.exec(t, `CREATE SCHEMA "my.Shop"; CREATE TABLE "my.Shop"."it's ""x""; --" (n serial, "select" text, "a""b" text)`)
	texts := []string{"", `\N`, `\.`, "a\tb\nc\r\\", "O'Neil'); --", "$1", "größe"}
	var records []textRecord
	for _, text := range texts {
		records = append(records, textRecord{Key: text, Value: text})
	}
	for _, sink := range []func(*pgxpool.Pool, string, ...postgres.Option) streams.Sink[string, string]{postgres.Append[string, string], postgres.Upsert[string, string]} {
		require.NoError(t, write(t, sink(db.pool, `it's "x"; --`, postgres.Schema("my.Shop"), postgres.Key("select"), postgres.Value(`a"b`)), records...))
		assert.Equal(t, texts, db.texts(t, `SELECT "select" FROM "my.Shop"."it's ""x""; --" WHERE "select" = "a""b" ORDER BY n`))
	}
	assert.Len(t, db.texts(t, `SELECT id FROM "my.Shop".freshet_checkpoints`), 2)
}

func testUpserts(t *testing.T, db database) {
	type key struct {
		Shop string
		Day  int
	}
	type value struct{ Day, Cents int }
	set := func(day, cents int) streams.Record[key, value] {
		return streams.Record[key, value]{Key: key{"a", day}, Value: value{-1, cents}}
	}
	remove := func(day int) streams.Record[key, value] {
		return streams.Record[key, value]{Key: key{"a", day}, NullValue: true}
	}
	for i, constraint := range []string{", PRIMARY KEY (shop, day)", "", ", UNIQUE (shop, day) DEFERRABLE"} {
		table := fmt.Sprint("totals", i)
		db.exec(t, "CREATE TABLE "+table+" (shop varchar(5), day int, cents int"+constraint+")")
		sink := postgres.Upsert[key, value](db.pool, table)
		require.NoError(t, write(t, sink, set(1, 10), set(2, 20), set(1, 11), remove(2), set(3, 30), remove(3), set(3, 31), remove(4), set(5, 50)))
		db.exec(t, "ALTER TABLE "+table+" ALTER cents TYPE bigint")
		require.NoError(t, write(t, sink, set(1, 1<<40), remove(5)))
		onlyKeys := streams.Record[key, struct{}]{Key: key{"a", 6}}
		require.NoError(t, write(t, postgres.Upsert[key, struct{}](db.pool, table), onlyKeys, onlyKeys))
		assert.Equal(t, []string{"(a,1,1099511627776)", "(a,3,31)", "(a,6,)"}, db.texts(t, "SELECT t::text FROM "+table+" t ORDER BY day"), constraint)
	}
}

func testRefusals(t *testing.T, db database) {
	db.exec(t, `CREATE TABLE parents (n int PRIMARY KEY); INSERT INTO parents VALUES (1), (2), (-1);
		CREATE TABLE strict (k text PRIMARY KEY, n int CHECK (n > 0) REFERENCES parents DEFERRABLE INITIALLY DEFERRED)`)
	for _, sink := range []func(*pgxpool.Pool, string, ...postgres.Option) streams.Sink[string, string]{postgres.Append[string, string], postgres.Upsert[string, string]} {
		db.exec(t, "TRUNCATE strict")
		b, in := streams.NewBuilder(), apptest.TextTopic("in")
		streams.ToSink(streams.From(b, in), "rows", sink(db.pool, "strict", postgres.Key("k"), postgres.Value("n")))
		d, err := testutil.NewDriver(apptest.Build(t, b), testutil.ManualCommit(), testutil.Partitions(1), testutil.Settings(config.Map{config.ErrorsProducePolicy: "skip"}))
		require.NoError(t, err)
		for _, r := range []textRecord{
			{Key: "a", Value: "1"}, {Key: "check", Value: "-1"}, {Key: "type", Value: "one"}, {Key: "nul\x00", Value: "1"}, {Key: "gone", NullValue: true},
			{Key: "deferred", Value: "3"}, {NullKey: true, Value: "1"}, {Key: "b", Value: "2"},
		} {
			require.NoError(t, testutil.Input(d, in).SendRecord(r))
		}
		require.NoError(t, d.Commit())
		assert.Equal(t, map[string]int64{"skipped": 5}, d.Dropped())
		assert.Equal(t, []string{"(a,1)", "(b,2)"}, db.texts(t, "SELECT t::text FROM strict t ORDER BY k"))
		require.NoError(t, d.Close())
	}
}

// No record is to blame for these, and waiting would not help.
func testMistakes(t *testing.T, db database) {
	db.exec(t, "CREATE TABLE numbers (n int)")
	wrong, err := pgxpool.New(t.Context(), strings.Replace(db.DSN(), "@", "secret@", 1))
	require.NoError(t, err)
	defer wrong.Close()
	for want, err := range map[string]error{
		`relation "missing" does not exist`: write(t, postgres.Append[int, int](db.pool, "missing", postgres.Value("n"))),
		`column "m" does not exist`:         write(t, postgres.Append[int, int](db.pool, "numbers", postgres.Value("m"))),
		"cannot make of a []bool":           write(t, postgres.Append[int, []bool](db.pool, "numbers", postgres.Value("n"))),
		"password authentication failed":    write(t, postgres.Append[int, int](wrong, "numbers", postgres.Value("n"))),
	} {
		require.ErrorContains(t, err, want)
		assert.False(t, errors.Is(err, serde.ErrOutage) || errors.Is(err, streams.ErrRefused), want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func testFrozenWriter(t *testing.T, db database) {
	db.exec(t, "CREATE TABLE frozen (v text)")
	sink := postgres.Append[string, string](db.pool, "frozen", postgres.Value("v"))
	require.NoError(t, write(t, sink))
	require.NoError(t, sink.Write(t.Context(), textBatch{ID: "frozen", To: "1"}))
	zombie, err := db.pool.Begin(t.Context())
	require.NoError(t, err)
	_, err = zombie.Exec(t.Context(), "UPDATE freshet_checkpoints SET checkpoint = 'z' WHERE id = 'frozen'; INSERT INTO frozen VALUES ('zombie')")
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), apptest.Patience)
	defer cancel()
	checkpoint, err := sink.Checkpoint(ctx, "frozen")
	require.NoError(t, err)
	assert.NoError(t, sink.Write(ctx, textBatch{Records: []textRecord{{Value: "successor"}}, ID: "frozen", From: checkpoint, To: "2"}))
	assert.Error(t, zombie.Commit(ctx))
	for _, stale := range []string{"", "1"} {
		assert.ErrorContains(t, sink.Write(ctx, textBatch{Records: []textRecord{{Value: "stale"}}, ID: "frozen", From: stale, To: "3"}), "has changed")
	}
	assert.Equal(t, []string{"successor"}, db.texts(t, "SELECT v FROM frozen"))
}

func testCrash(t *testing.T, db database) {
	db.exec(t, "CREATE TABLE log (word text, n int); CREATE TABLE counts (word text PRIMARY KEY, n bigint)")
	c := newCluster(t)
	in := c.CreateTopic(t, "in", 3)
	b := streams.NewBuilder()
	words := streams.From(b, apptest.TextTopic(in))
	streams.ToSink(words, "log", postgres.Append[string, string](db.pool, "log", postgres.Key("word"), postgres.Value("n")))
	streams.ToSink(words.GroupByKey().Count("counts").ToStream(), "totals", postgres.Upsert[string, int64](db.pool, "counts", postgres.Key("word"), postgres.Value("n")))
	topology := apptest.Build(t, b)
	send := func(round int) {
		var pairs []string
		for i := range 1000 {
			pairs = append(pairs, fmt.Sprint("w", i%10, "=", round*1000+i))
		}
		c.Produce(t, apptest.Records(in, pairs...)...)
	}

	send(0)
	app := apptest.New(t, c, topology).Start()
	app.Await("a row", func() bool { return len(db.texts(t, "SELECT word FROM log LIMIT 1")) > 0 })
	send(1)
	db.Crash()
	send(2)
	app.AwaitLog("a sink waits for an outage to end")
	require.NoError(t, db.Restart(t.Context()))
	app.AwaitLog("a sink's outage has ended")
	app.Stop()
	send(3)
	apptest.New(t, c, topology).ToEnd() // with a new disk
	db.pool.Reset()
	assert.Equal(t, []string{"4000 4000"}, db.texts(t, "SELECT count(*) || ' ' || count(DISTINCT n) FROM log"))
	assert.Equal(t, []string{"10 400 400"}, db.texts(t, "SELECT count(*) || ' ' || min(n) || ' ' || max(n) FROM counts"))
}

func TestBuildReportsWhatNeedsNoServer(t *testing.T) {
	type twice struct {
		ID   int
		Same int `db:"id"`
	}
	pool := new(pgxpool.Pool)
	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[twice]()))
	texts := streams.From(b, apptest.TextTopic("texts"))
	streams.ToSink(texts, "a", postgres.Append[string, string](nil, ""))
	streams.ToSink(texts, "b", postgres.Upsert[string, string](pool, "t", postgres.Value("x", "y")))
	streams.ToSink(streams.From(b, serde.Topic[string, twice]{Name: "twice"}), "c", postgres.Append[string, twice](pool, "t"))
	streams.ToSink(texts, "d", nil)
	_, err := b.Build()
	for _, want := range []string{
		"postgres_test.go:", "the pool is nil", `"" cannot be the name`, "pass postgres.Value", "pass postgres.Key",
		"postgres.Value names 2 columns", `two fields are for the column "id"`, "the sink is nil",
	} {
		assert.ErrorContains(t, err, want)
	}
}
