package freshet.conformance;

import static freshet.conformance.Kit.counts;
import static freshet.conformance.Kit.group;
import static freshet.conformance.Kit.out;
import static freshet.conformance.Kit.ref;
import static freshet.conformance.Kit.store;
import static freshet.conformance.Tables.evens;
import static freshet.conformance.Tables.tagged;
import static freshet.conformance.Tables.total;

import java.time.Duration;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TableJoined;

/** The twins of joins.go. */
final class Joins {
    private Joins() {}

    static void register(Map<String, Consumer<Kit>> all) {
        for (String kind : new String[] {"inner", "left", "outer"}) {
            all.put("streams-" + kind, t -> streams(t, kind, "j", t.stream("a"), t.stream("b"), t.size()).to("out"));
            all.put("streams-" + kind + "-uneven", t -> streams(t, kind, "j", t.stream("a"), t.stream("b"), t.after()).to("out"));
            all.put("streams-" + kind + "-rekeyed", t -> streams(t, kind, "j", rekeyed(t, "a"), rekeyed(t, "b"), t.after()).to("out"));
            all.put("tables-" + kind, t -> out(tables(kind, t.table("a"), t.table("b"))));
            all.put("tables-" + kind + "-regroup", t -> out(total(tables(kind, evens(t.table("a")), tagged(t.table("b"))))));
            all.put("tables-" + kind + "-versioned", t -> out(tables(kind, t.versioned("a"), t.versioned("b"))));
        }
        for (String kind : new String[] {"inner", "left"}) {
            all.put("lookup-" + kind, t -> lookup(kind, t.stream("a"), t.table("b"), null).to("out"));
            all.put("lookup-" + kind + "-rekeyed", t -> lookup(kind, rekeyed(t, "a"), t.table("b"), null).to("out"));
            all.put("lookup-" + kind + "-versioned", t -> lookup(kind, t.stream("a"), t.versioned("b"), null).to("out"));
            all.put("lookup-" + kind + "-grace", t -> lookup(kind, t.stream("a"), t.versioned("b"), t.grace()).to("out"));
            all.put("foreign-" + kind, t -> out(foreign(kind, t.table("a"), t.table("b"))));
            all.put("foreign-" + kind + "-views", t -> out(foreign(kind, evens(t.table("a")), tagged(t.table("b")))));
            all.put("foreign-" + kind + "-versioned", t -> out(foreign(kind, t.versioned("a"), t.versioned("b"))));
        }
        all.put("global-inner", t -> t.stream("a").join(global(t), (k, v) -> ref(v), Kit::pair).to("out"));
        all.put("global-left", t -> t.stream("a").leftJoin(global(t), (k, v) -> ref(v), Kit::pair).to("out"));
        registerChains(all);
    }

    private static void registerChains(Map<String, Consumer<Kit>> all) {
        all.put("streams-self", t -> {
            var source = t.stream("a");
            streams(t, "inner", "j", source, source, t.after()).to("out");
        });
        all.put("streams-ahead", t -> {
            var windows = JoinWindows.ofTimeDifferenceAndGrace(t.after().plus(t.size()), t.grace()).before(t.after().negated());
            t.stream("a").outerJoin(t.stream("b"), Kit::keyedPair, windows, named("j")).to("out");
        });
        all.put("streams-three", t ->
            streams(t, "outer", "k", streams(t, "left", "j", t.stream("a"), t.stream("b"), t.after()), t.stream("c"), t.size()).to("out"));
        all.put("streams-window-count", t -> Windows.out(t,
            Windows.timed(t, "hopping", streams(t, "outer", "j", t.stream("a"), t.stream("b"), t.after()).groupByKey()).count(counts("agg"))));
        all.put("lookup-window-count", t -> Windows.out(t,
            Windows.timed(t, "tumbling", t.stream("a").join(t.table("b"), (v, row) -> row).groupBy((k, v) -> group(v))).count(counts("agg"))));
        all.put("lookup-joined-tables", t -> lookup("left", t.stream("c"), tables("outer", t.table("a"), t.table("b")), null).to("out"));
        all.put("tables-stored", t -> out(t.table("a").leftJoin(t.table("b"), Kit::pair, store("kept"))));
        all.put("tables-three", t -> out(tables("left", tables("outer", t.table("a"), t.table("b")), t.table("c"))));
        all.put("tables-aggregate", t -> out(tables("inner",
            t.stream("a").groupByKey().aggregate(() -> null, Kit::appendFromNull, store("agg")), t.table("b"))));
        all.put("foreign-regroup", t -> foreign("inner", t.table("a"), t.table("b"))
            .groupBy((k, v) -> KeyValue.pair(group(v.substring(1)), v), Grouped.with("total", Serdes.String(), Serdes.String()))
            .count(counts("total")).toStream().to("out"));
        all.put("foreign-table-join", t -> out(tables("left", foreign("left", t.table("a"), t.table("b")), t.table("c"))));
    }

    private static KStream<String, String> rekeyed(Kit t, String topic) {
        return t.stream(topic).selectKey((k, v) -> ref(v));
    }

    private static GlobalKTable<String, String> global(Kit t) {
        return t.builder().globalTable("b", store("b"));
    }

    private static KStream<String, String> streams(
            Kit t, String kind, String name, KStream<String, String> left, KStream<String, String> right, Duration after) {
        JoinWindows windows = JoinWindows.ofTimeDifferenceAndGrace(t.size(), t.grace()).after(after);
        var joined = named(name);
        return switch (kind) {
            case "inner" -> left.join(right, Kit::keyedPair, windows, joined);
            case "left" -> left.leftJoin(right, Kit::keyedPair, windows, joined);
            default -> left.outerJoin(right, Kit::keyedPair, windows, joined);
        };
    }

    private static StreamJoined<String, String, String> named(String name) {
        return StreamJoined.with(Serdes.String(), Serdes.String(), Serdes.String()).withName(name).withStoreName(name);
    }

    private static KStream<String, String> lookup(String kind, KStream<String, String> stream, KTable<String, String> table, Duration grace) {
        var joined = Joined.with(Serdes.String(), Serdes.String(), Serdes.String(), "j", grace);
        return kind.equals("inner") ? stream.join(table, Kit::keyedPair, joined) : stream.leftJoin(table, Kit::keyedPair, joined);
    }

    private static KTable<String, String> tables(String kind, KTable<String, String> left, KTable<String, String> right) {
        return switch (kind) {
            case "inner" -> left.join(right, Kit::pair);
            case "left" -> left.leftJoin(right, Kit::pair);
            default -> left.outerJoin(right, Kit::pair);
        };
    }

    private static KTable<String, String> foreign(String kind, KTable<String, String> left, KTable<String, String> right) {
        return kind.equals("inner")
            ? left.join(right, v -> ref(v), Kit::pair, TableJoined.as("j"), store("j"))
            : left.leftJoin(right, v -> ref(v), Kit::pair, TableJoined.as("j"), store("j"));
    }
}
