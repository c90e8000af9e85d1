package debezium_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apptest"
	"github.com/freshet-go/freshet/internal/kafkatest/registrytest"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/debezium"
	"github.com/freshet-go/freshet/streams/debezium/avro"
	"github.com/freshet-go/freshet/testutil"
)

type (
	change = debezium.Change[customer]
	text   = streams.Record[string, string]
)

var (
	customers = debezium.JSON[int64, customer]("customers")
	raw       = apptest.TextTopic("customers")
)

func newDriver(t *testing.T, b *streams.Builder, opts ...testutil.Option) *testutil.Driver {
	d, err := testutil.NewDriver(apptest.Build(t, b), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func countries[K comparable](t *testing.T, d *testutil.Driver, table streams.Table[K, customer]) map[K]string {
	entries, err := testutil.Entries(d, table.Store())
	require.NoError(t, err)
	rows := map[K]string{}
	for _, e := range entries {
		rows[e.Key] = e.Value.Country
	}
	return rows
}

// event is as the connector for PostgreSQL writes it.
func event(op, country string, millis, lsn int) string {
	after := "null"
	if country != "" {
		after = fmt.Sprintf(`{"id":0,"country":%q}`, country)
	}
	return fmt.Sprintf(`{"before":null,"after":%s,"source":{"version":"3.3.0.Final","connector":"postgresql","name":"shop","ts_ms":%d,"snapshot":"false",`+
		`"db":"shop","sequence":"[null,\"1\"]","schema":"public","table":"customers","txId":1,"lsn":%d,"xmin":null},"transaction":null,"op":%q,"ts_ms":1}`, after, millis, lsn, op)
}

func wrapped(payload string) string {
	return `{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"}],"optional":false},"payload":` + payload + `}`
}

func TestEveryKindOfEventWithAndWithoutTheWrapper(t *testing.T) {
	for _, form := range []func(string) string{func(s string) string { return s }, wrapped} {
		b, out := streams.NewBuilder(), serde.NewTopic("out", serde.Int64(), serde.JSON[customer]())
		debezium.Table(debezium.From(b, customers), "rows").To(out)
		d := newDriver(t, b, testutil.Partitions(1))
		for _, r := range []text{
			{Key: form(`{"id":1}`), Value: form(event("r", "DE", 10, 1))},
			{Key: form(`{ "id" : 2 }`), Value: form(event("c", "PL", 20, 2))},
			{Key: form(`{"id":1}`), Value: form(event("u", "FR", 30, 3))},
			{Key: form(`{"id":2}`), Value: form(event("d", "", 40, 4))},
			{Key: form(`{"id":2}`), NullValue: true},
			{Key: form(`{"id":3}`), Value: form(event("c", "IT", 50, 5))},
			{Key: form(`{"id":3}`), Value: form("null")}, // Compaction has left only the tombstone.
			{NullKey: true, Value: form(event("t", "", 60, 6))},
			{Key: form(`{"id":4}`), Value: form(event("c", "ES", 60, 7))},
		} {
			require.NoError(t, testutil.Input(d, raw).SendRecord(r))
		}
		results, err := testutil.Output(d, out).Read()
		require.NoError(t, err)
		var got []string
		for _, r := range results {
			got = append(got, fmt.Sprint(r.Key, "=", r.Value.Country, "@", r.Time.UnixMilli()))
		}
		assert.Equal(t, []string{"1=DE@10", "2=PL@20", "1=FR@30", "2=@40", "3=IT@50", "3=@50", "1=@60", "4=ES@60"}, got)
		assert.Empty(t, d.Dropped())
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	good := event("c", "DE", 10, 1)
	for want, r := range map[string][2]string{
		"ExtractNewRecordState":          {`{"id":1}`, `{"id":1,"country":"DE"}`},
		`the op "m"`:                     {`{"id":1}`, event("m", "", 10, 1)},
		`no row in "after"`:              {`{"id":1}`, wrapped(event("u", "", 10, 1))},
		`no time in "source.ts_ms"`:      {`{"id":1}`, `{"op":"d"}`},
		"REPLICA IDENTITY FULL":          {`{"id":1}`, event("u", "__debezium_unavailable_value", 10, 1)},
		"package streams/debezium/avro":  {`{"id":1}`, "\x00\x00\x00\x00\x01\x02"},
		"cannot unmarshal number":        {`{"id":1}`, `{"op":"c","after":{"country":1},"source":{"ts_ms":1}}`},
		`has the columns ["id" "shop"]`:  {`{"shop":1,"id":1}`, good},
		"the key is not JSON":            {`{"id":1`, good},
		"cannot unmarshal string":        {`{"id":"one"}`, good},
		"unexpected end of JSON input":   {`{"id":1}`, ""},
		`has the columns [], so its typ`: {`{}`, good},
	} {
		b := streams.NewBuilder()
		debezium.From(b, customers)
		failure, ok := errors.AsType[*streams.RecordError](testutil.Input(newDriver(t, b), raw).Send(r[0], r[1]))
		require.True(t, ok, want)
		assert.Equal(t, "decode", failure.Stage)
		assert.ErrorContains(t, failure, want)
		assert.Contains(t, failure.Operator, "debezium_test.go")
	}
}

func TestAStructKeyMustHaveEveryColumn(t *testing.T) {
	type key struct{ Schema, Payload string }
	b := streams.NewBuilder()
	table := debezium.Table(debezium.From(b, debezium.JSON[key, customer]("customers")), "rows")
	d := newDriver(t, b)
	in := testutil.Input(d, raw)
	require.NoError(t, in.Send(`{"schema":"a","payload":"b"}`, event("c", "DE", 10, 1)))
	require.NoError(t, in.Send(wrapped(`{"payload":"b","schema":"a"}`), event("u", "FR", 20, 2)))
	assert.Equal(t, map[key]string{{"a", "b"}: "FR"}, countries(t, d, table))
	assert.ErrorContains(t, in.Send(`{"id":1}`, event("c", "DE", 30, 3)), "needs a field for each column of the key")
}

// A truncate is in one partition, and races the others. Positions decide within a millisecond.
func TestTruncatesGiveTheDatabasesRowsUnderAnySchedule(t *testing.T) {
	sources := []func(n int64) debezium.Source{
		func(n int64) debezium.Source { return debezium.Source{Millis: 1 + n/8, LSN: n + 1} },
		func(n int64) debezium.Source {
			return debezium.Source{Millis: 1 + n/8, File: fmt.Sprintf("mysql-bin.%06d", 1+n/5), Pos: n % 5}
		},
		func(n int64) debezium.Source { return debezium.Source{Millis: 1 + n/8, SCN: fmt.Sprint(n + 1)} },
		func(n int64) debezium.Source { return debezium.Source{Millis: 1 + n} },
	}
	for seed := range uint64(40) {
		random, b := rand.New(rand.NewPCG(seed, 0)), streams.NewBuilder()
		var opts []streams.Option
		if seed%8 < 4 {
			opts = append(opts, streams.Versioned(time.Hour))
		}
		table := debezium.Table(debezium.From(b, customers), "rows", opts...)
		d, want := newDriver(t, b, testutil.Shuffle(seed)), map[int64]string{}
		in := testutil.Input(d, customers)
		for n := range int64(80) {
			r := streams.Record[int64, change]{Key: random.Int64N(12), Value: change{Source: sources[seed%4](n)}}
			switch kind := random.IntN(20); {
			case kind == 0:
				r.Key, r.NullKey, r.Value.Op = 0, true, debezium.Truncate
				clear(want)
			case kind < 4:
				r.Value.Op = debezium.Delete
				delete(want, r.Key)
				require.NoError(t, in.SendRecord(r))
				r.Value, r.NullValue = change{}, true
			default:
				r.Value.Op, r.Value.After = debezium.Create, &customer{fmt.Sprint(n)}
				want[r.Key] = r.Value.After.Country
			}
			require.NoError(t, in.SendRecord(r))
		}
		require.NoError(t, d.Restart())
		assert.Equal(t, want, countries(t, d, table), seed)
	}
}

// The wrapper's bytes place the keys, where a re-keyed stream would never look.
func TestALookupFindsTheRowOfItsTimeAcrossATruncate(t *testing.T) {
	for seed := range uint64(20) {
		b, orders, out := streams.NewBuilder(), apptest.CountTopic("orders"), apptest.TextTopic("out")
		table := debezium.Table(debezium.From(b, customers), "rows", streams.Versioned(time.Hour))
		byCustomer := streams.Map(streams.From(b, orders), func(order string, id int64) (int64, string, error) { return id, order, nil })
		found := streams.LeftJoin(byCustomer, table, "found", func(_ int64, order string, c serde.Optional[customer]) ([2]string, error) {
			return [2]string{order, c.Value.Country}, nil
		})
		streams.Map(found, func(_ int64, pair [2]string) (string, string, error) { return pair[0], pair[1], nil }).To(out)
		d, want := newDriver(t, b, testutil.Shuffle(seed)), map[string]string{}
		for step, country := range []string{"DE", "", "FR", "IT"} {
			at := 100 * (step + 1)
			if country == "" {
				require.NoError(t, testutil.Input(d, raw).SendRecord(text{NullKey: true, Value: wrapped(event("t", "", at, at))}))
			}
			for id := range 6 {
				if country != "" {
					require.NoError(t, testutil.Input(d, raw).Send(wrapped(fmt.Sprintf(`{"id":%d}`, id)), wrapped(event("c", country, at, at))))
				}
				order := fmt.Sprint(step, "/", id)
				want[order] = country
				require.NoError(t, testutil.Input(d, orders).SendAt(order, int64(id), time.UnixMilli(int64(at+50))))
			}
		}
		require.NoError(t, d.Commit())
		got, err := testutil.Latest(d, out)
		require.NoError(t, err)
		assert.Equal(t, want, got, seed)
	}
}

func TestALargeTruncateGoesOnAfterAFailure(t *testing.T) {
	const rows = 3000
	c := kafkatest.Embedded(t)
	in, out := c.CreateTopic(t, "in", 1), c.CreateTopic(t, "out", 1)
	var pairs []string
	for id := range rows {
		pairs = append(pairs, fmt.Sprintf(`{"id":%d}={"op":"r","after":{},"source":{"ts_ms":1}}`, id))
	}
	c.Produce(t, apptest.Records(in, append(pairs, "null="+event("t", "", 2, 1), `{"id":5}=`+event("c", "DE", 3, 2))...)...)

	b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[customer]()))
	table := debezium.Table(debezium.From(b, debezium.JSON[int64, customer](in)), "rows", streams.WithoutCache())
	var deletes atomic.Int64
	all := streams.GroupTableBy(table, func(_ int64, c customer) (string, customer, error) {
		if deletes.Add(1) == 2*rows-10 {
			return "", c, serde.Outage(errors.New("in the middle"))
		}
		return "all", c, nil
	})
	all.Count("count").To(apptest.CountTopic(out))
	app := apptest.New(t, c, apptest.Build(t, b), config.Map{config.CommitIntervalMs: 0})
	app.ToEnd()
	assert.Contains(t, app.Log.String(), "in the middle")
	assert.Equal(t, map[string]int64{"all": 1}, apptest.Counts(t, c, out))
}

func TestAvroAsEachConnectorWritesIt(t *testing.T) {
	cfg, err := config.New(config.Map{"application.id": "shop", "bootstrap.servers": "localhost:9092", "schema.registry.url": registrytest.Start(t).URL()})
	require.NoError(t, err)
	client, err := registry.New(cfg)
	require.NoError(t, err)
	type object = map[string]any
	keys, err := registry.Avro[object](client, `{"type":"record","name":"Key","namespace":"shop.public.customers","fields":[{"name":"id","type":"int"}]}`)
	require.NoError(t, err)
	topic, err := avro.Topic[customerKey, customer](client, "customers")
	require.NoError(t, err)

	for position, fields := range map[string]string{
		"lsn": `{"name":"lsn","type":["null","long"],"default":null}`,
		"pos": `{"name":"file","type":"string","default":"bin.000001"},{"name":"pos","type":"long"},{"name":"row","type":"int","default":0}`,
	} {
		schema := `{"type":"record","name":"Envelope","namespace":"shop.public.customers","connect.version":2,"fields":[
			{"name":"before","default":null,"type":["null",{"type":"record","name":"Value","fields":[
				{"name":"id","type":"int","default":0},{"name":"country","type":"string"},{"name":"note","type":["null","string"],"default":null}]}]},
			{"name":"after","type":["null","Value"],"default":null},
			{"name":"source","type":{"type":"record","name":"Source","namespace":"io.debezium.connector.any","fields":[
				{"name":"ts_ms","type":"long"},{"name":"snapshot","type":["string","null"],"default":"false"},` + fields + `]}},
			{"name":"op","type":"string"},{"name":"ts_ms","type":["null","long"],"default":null}]}`
		values, err := registry.Avro[object](client, schema)
		require.NoError(t, err)

		b := streams.NewBuilder(streams.DefaultSerde(serde.JSON[customerKey]()))
		table := debezium.Table(debezium.From(b, topic).Repartition("again"), "rows")
		d := newDriver(t, b)
		in := testutil.Input(d, serde.NewTopic("customers", keys, values))
		send := func(id int, op, country string, at int) {
			value := object{"op": op, "source": object{"ts_ms": 10, position: at}}
			if country != "" {
				value["after"] = object{"country": country}
			}
			require.NoError(t, in.Send(object{"id": id}, value))
		}
		send(1, "r", "DE", 1)
		send(2, "c", "PL", 2)
		send(2, "d", "", 3)
		require.NoError(t, in.SendRecord(streams.Record[object, object]{Key: object{"id": 2}, NullValue: true}))
		send(3, "c", "IT", 5)
		assert.Equal(t, map[customerKey]string{{1}: "DE", {3}: "IT"}, countries(t, d, table))
		send(0, "t", "", 4)
		assert.Equal(t, map[customerKey]string{{3}: "IT"}, countries(t, d, table))
	}

	_, err = avro.Topic[int64, customer](client, "customers")
	assert.ErrorContains(t, err, "must be structs")
}
