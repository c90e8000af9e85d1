package freshet.conformance;

import static freshet.conformance.Kit.counts;
import static freshet.conformance.Kit.even;
import static freshet.conformance.Kit.group;
import static freshet.conformance.Kit.out;
import static freshet.conformance.Kit.ref;
import static freshet.conformance.Kit.store;
import static org.apache.kafka.streams.kstream.Suppressed.BufferConfig.maxBytes;
import static org.apache.kafka.streams.kstream.Suppressed.BufferConfig.maxRecords;
import static org.apache.kafka.streams.kstream.Suppressed.BufferConfig.unbounded;

import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Named;
import org.apache.kafka.streams.kstream.Suppressed;

/** The twins of aggregates.go. */
final class Aggregates {
    private Aggregates() {}

    static void register(Map<String, Consumer<Kit>> all) {
        all.put("count", t -> t.stream("a").groupByKey().count(counts("agg")).toStream().to("out"));
        all.put("reduce", t -> out(t.stream("a").groupByKey().reduce(Kit::pair, store("agg"))));
        all.put("aggregate", t -> out(t.stream("a").groupByKey().aggregate(() -> "0", Kit::append, store("agg"))));
        all.put("aggregate-to-null", t -> out(t.stream("a").groupByKey()
            .aggregate(() -> "0", (k, v, agg) -> ref(v) == null ? null : agg + v, store("agg"))));
        all.put("group-by-count", t -> t.stream("a").groupBy((k, v) -> ref(v)).count(counts("agg")).toStream().to("out"));
        all.put("cogroup", t -> out(t.stream("a").groupByKey().<String>cogroup(Kit::append)
            .cogroup(t.stream("b").groupByKey(), (k, v, agg) -> agg + "*" + v)
            .aggregate(() -> "0", store("agg"))));
        all.put("cogroup-rekeyed", t -> out(t.stream("a").groupBy((k, v) -> group(v), Grouped.as("agg-1")).<String>cogroup(Kit::append)
            .cogroup(t.stream("b").groupByKey(), (k, v, agg) -> agg + "*" + v)
            .cogroup(t.stream("c").groupBy((k, v) -> group(v), Grouped.as("agg-3")), (k, v, agg) -> agg + "/" + v)
            .aggregate(() -> "0", store("agg"))));
        all.put("to-table", t -> out(t.stream("a").toTable(store("latest"))));
        all.put("to-table-rekeyed", t -> out(t.stream("a").map((k, v) -> KeyValue.pair(ref(v), even(v) ? null : k))
            .toTable(Named.as("latest"), store("latest"))));

        all.put("suppress", t -> out(hold(t, t.table("a"), unbounded())));
        all.put("suppress-aggregate", t -> out(hold(t,
            t.stream("a").groupByKey().aggregate(() -> null, Kit::appendFromNull, store("agg")), unbounded())));
        all.put("suppress-records-early", t -> out(hold(t, t.table("a"), maxRecords(t.params().limit()).emitEarlyWhenFull())));
        all.put("suppress-bytes-early", t -> out(hold(t, t.table("a"), maxBytes(37L * t.params().limit()).emitEarlyWhenFull())));
        all.put("suppress-records-full", t -> out(hold(t, t.table("a"), maxRecords(t.params().limit()).shutDownWhenFull())));
        all.put("suppress-lookup", t -> t.stream("b").leftJoin(hold(t, t.table("a"), unbounded()), Kit::keyedPair).to("out"));
    }

    private static KTable<String, String> hold(Kit t, KTable<String, String> table, Suppressed.BufferConfig<?> buffer) {
        return table.suppress(Suppressed.<String>untilTimeLimit(t.after(), buffer).withName("held"));
    }
}
