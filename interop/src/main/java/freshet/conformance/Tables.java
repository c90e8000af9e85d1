package freshet.conformance;

import static freshet.conformance.Kit.counts;
import static freshet.conformance.Kit.even;
import static freshet.conformance.Kit.group;
import static freshet.conformance.Kit.out;
import static freshet.conformance.Kit.ref;
import static freshet.conformance.Kit.store;

import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.KTable;

/** The twins of tables.go. */
final class Tables {
    private static final Grouped<String, String> TOTAL = Grouped.with("total", Serdes.String(), Serdes.String());

    private Tables() {}

    static void register(Map<String, Consumer<Kit>> all) {
        all.put("table", t -> out(t.table("a")));
        all.put("table-filter", t -> out(evens(t.table("a"))));
        all.put("table-filter-stored", t -> out(t.table("a").filter((k, v) -> even(v), store("kept"))));
        all.put("table-map-values", t -> out(t.table("a").mapValues((k, v) -> ref(v) == null ? null : k + v)));
        all.put("table-map-values-stored", t -> out(t.table("a").mapValues((k, v) -> k + v, store("kept"))));
        all.put("table-map-filter", t -> out(evens(tagged(t.table("a")))));
        all.put("table-view-lookup", t -> t.stream("b").leftJoin(tagged(evens(t.table("a"))), Kit::keyedPair).to("out"));
        all.put("aggregate-filter", t -> out(evens(t.stream("a").groupByKey().aggregate(() -> null, Kit::appendFromNull, store("agg")))));

        all.put("regroup-count", t -> byGroup(t.table("a")).count(counts("total")).toStream().to("out"));
        all.put("regroup-reduce", t -> out(byGroup(t.table("a")).reduce((agg, v) -> agg + "+" + v, (agg, v) -> agg + "-" + v, store("total"))));
        all.put("regroup-aggregate", t -> out(total(t.table("a"))));
        all.put("regroup-nulls", t -> out(ledger(t.table("a").groupBy((k, v) -> KeyValue.pair(ref(v), even(v) ? null : v), TOTAL))));
        all.put("regroup-view", t -> out(total(tagged(evens(t.table("a"))))));
        all.put("regroup-counts", t -> out(ledger(t.stream("a").groupByKey()
            .aggregate(() -> null, (k, v, n) -> n == null ? 1L : n + 1, counts("agg"))
            .groupBy((k, n) -> KeyValue.pair(Long.toString(n / 2), k), TOTAL))));

        all.put("versioned-table", t -> out(t.versioned("a")));
        all.put("versioned-filter", t -> out(evens(t.versioned("a"))));
        all.put("versioned-regroup", t -> out(total(t.versioned("a"))));
    }

    static KTable<String, String> evens(KTable<String, String> table) {
        return table.filter((k, v) -> even(v));
    }

    static KTable<String, String> tagged(KTable<String, String> table) {
        return table.mapValues((k, v) -> k + v);
    }

    static KTable<String, String> total(KTable<String, String> table) {
        return ledger(byGroup(table));
    }

    private static KGroupedTable<String, String> byGroup(KTable<String, String> table) {
        return table.groupBy((k, v) -> KeyValue.pair(group(v), k + v), TOTAL);
    }

    /** Writes down each addition and subtraction, so that their order shows. */
    private static KTable<String, String> ledger(KGroupedTable<String, String> grouped) {
        return grouped.aggregate(() -> "0", (k, v, agg) -> agg + "+" + v, (k, v, agg) -> agg + "-" + v, store("total"));
    }
}
