package freshet.conformance;

import static freshet.conformance.Kit.counts;
import static freshet.conformance.Kit.even;
import static freshet.conformance.Kit.group;
import static freshet.conformance.Kit.store;

import java.time.Duration;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindowedKStream;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.kstream.internals.suppress.FinalResultsSuppressionBuilder;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/** The twins of windows.go. */
final class Windows {
    /** The rule "long retention": longer than any case, so that no window expires while it is needed. */
    private static final Duration LONG = Duration.ofDays(3650);
    private static final Serde<Windowed<String>> SESSION_KEYS = WindowedSerdes.sessionWindowedSerdeFrom(String.class);
    private static final Aggregator<String, String, String> STAR = (k, v, agg) -> agg + "*" + v;

    private Windows() {}

    static void register(Map<String, Consumer<Kit>> all) {
        for (String kind : new String[] {"tumbling", "hopping", "sliding"}) {
            registerTimed(all, kind);
        }
        registerSessions(all);
        all.put("tumbling-filter-suppress", t -> out(t, timed(t, "tumbling", byKey(t)).reduce(Kit::pair, store("agg"))
            .filter((k, v) -> v.length() % 2 == 0).suppress(untilClosed())));
        all.put("hopping-regroup", t -> Kit.out(timed(t, "hopping", byKey(t)).aggregate(() -> null, Kit::appendFromNull, store("agg"))
            .groupBy((k, v) -> KeyValue.pair(Long.toString(k.window().start()), v), Grouped.with("total", Serdes.String(), Serdes.String()))
            .aggregate(() -> "0", (k, v, agg) -> agg + "+" + v.length(), (k, v, agg) -> agg + "-" + v.length(), store("total"))));
        all.put("tumbling-table-join", t -> out(t, timed(t, "tumbling", byKey(t)).reduce(Kit::pair, store("agg"))
            .outerJoin(timed(t, "tumbling", t.stream("b").groupByKey()).reduce(Kit::pair, store("other")), Kit::pair)));
        all.put("cogroup-suppress", t -> out(t, byKey(t).<String>cogroup(Kit::appendFromNull)
            .cogroup(t.stream("b").groupByKey(), (k, v, agg) -> STAR.apply(k, v, agg == null ? "0" : agg))
            .windowedBy(fixed(t, "tumbling")).aggregate(() -> null, kept()).suppress(untilClosed())));
        all.put("final-rollup", t -> {
            var closed = timed(t, "tumbling", byKey(t)).emitStrategy(EmitStrategy.onWindowClose())
                .aggregate(() -> "0", Kit::append, kept()).toStream()
                .groupBy((k, v) -> even(v) ? "even" : k.key(), Grouped.with("total", Serdes.String(), Serdes.String()));
            out(t, timed(t, "hopping", closed).aggregate(() -> "0", Kit::append, store("total")));
        });
    }

    private static void registerTimed(Map<String, Consumer<Kit>> all, String kind) {
        all.put(kind + "-count", t -> out(t, timed(t, kind, byKey(t)).count(retained(kind, counts("agg")))));
        all.put(kind + "-reduce", t -> out(t, timed(t, kind, byKey(t)).reduce(Kit::pair, retained(kind, store("agg")))));
        all.put(kind + "-aggregate", t -> out(t, timed(t, kind, byKey(t))
            .aggregate(() -> "0", Kit::append, retained(kind, store("agg")))));
        all.put(kind + "-rekeyed", t -> out(t, timed(t, kind, t.stream("a").groupBy((k, v) -> group(v)))
            .count(retained(kind, counts("agg")))));
        all.put(kind + "-final", t -> out(t, timed(t, kind, byKey(t)).emitStrategy(EmitStrategy.onWindowClose())
            .aggregate(() -> "0", Kit::append, kept())));
        all.put(kind + "-suppress", t -> out(t, timed(t, kind, byKey(t))
            .aggregate(() -> null, Kit::appendFromNull, retained(kind, store("agg")))
            .suppress(kind.equals("sliding") ? untilClosedAfter(t.grace()) : untilClosed())));
        all.put(kind + "-cogroup", t -> {
            var both = byKey(t).<String>cogroup(Kit::append).cogroup(t.stream("b").groupByKey(), STAR);
            var windowed = kind.equals("sliding") ? both.windowedBy(sliding(t)) : both.windowedBy(fixed(t, kind));
            out(t, windowed.aggregate(() -> "0", kept()));
        });
    }

    private static void registerSessions(Map<String, Consumer<Kit>> all) {
        all.put("session-count", t -> sessionsOut(sessions(t, byKey(t)).count(toEdge(t, Duration.ZERO, counts("agg")))));
        all.put("session-reduce", t -> sessionsOut(sessions(t, byKey(t)).reduce(Kit::pair, toEdge(t, Duration.ZERO, store("agg")))));
        all.put("session-aggregate", t -> sessionsOut(appended(t, Duration.ZERO)));
        all.put("session-rekeyed", t -> sessionsOut(sessions(t, t.stream("a").groupBy((k, v) -> group(v)))
            .count(toEdge(t, Duration.ZERO, counts("agg")))));
        all.put("session-retention", t -> sessionsOut(appended(t, t.after())));
        // The in-memory store orders sessions that end together by key, and the default one by start.
        all.put("session-final", t -> sessionsOut(sessions(t, byKey(t)).emitStrategy(EmitStrategy.onWindowClose())
            .aggregate(() -> "0", Kit::append, Windows::merge, keptSessions().withStoreType(Materialized.StoreType.ROCKS_DB))));
        all.put("session-suppress", t -> sessionsOut(appended(t, Duration.ZERO).suppress(untilClosedAfter(t.size().plus(t.grace())))));
        all.put("session-cogroup", t -> sessionsOut(byKey(t).<String>cogroup(Kit::append).cogroup(t.stream("b").groupByKey(), STAR)
            .windowedBy(gaps(t)).aggregate(() -> "0", Windows::merge, keptSessions())));
    }

    private static KGroupedStream<String, String> byKey(Kit t) {
        return t.stream("a").groupByKey();
    }

    private static TimeWindows fixed(Kit t, String kind) {
        return TimeWindows.ofSizeAndGrace(t.size(), t.grace()).advanceBy(kind.equals("hopping") ? t.advance() : t.size());
    }

    private static SlidingWindows sliding(Kit t) {
        return SlidingWindows.ofTimeDifferenceAndGrace(t.size(), t.grace());
    }

    private static SessionWindows gaps(Kit t) {
        return SessionWindows.ofInactivityGapAndGrace(t.size(), t.grace());
    }

    static TimeWindowedKStream<String, String> timed(Kit t, String kind, KGroupedStream<String, String> grouped) {
        return kind.equals("sliding") ? grouped.windowedBy(sliding(t)) : grouped.windowedBy(fixed(t, kind));
    }

    private static SessionWindowedKStream<String, String> sessions(Kit t, KGroupedStream<String, String> grouped) {
        return grouped.windowedBy(gaps(t));
    }

    private static KTable<Windowed<String>, String> appended(Kit t, Duration extraRetention) {
        return sessions(t, byKey(t)).aggregate(() -> "0", Kit::append, Windows::merge, toEdge(t, extraRetention, store("agg")));
    }

    /** The rule "edge session": 1 ms more retention shows a session for as long as it is open. */
    private static <V> Materialized<String, V, SessionStore<Bytes, byte[]>> toEdge(
            Kit t, Duration extraRetention, Materialized<String, V, SessionStore<Bytes, byte[]>> store) {
        return store.withRetention(t.size().plus(t.grace()).plus(extraRetention).plusMillis(t.stock() ? 0 : 1));
    }

    private static String merge(String key, String earlier, String later) {
        return Kit.pair(earlier, later);
    }

    private static Materialized<String, String, WindowStore<Bytes, byte[]>> kept() {
        return Kit.<WindowStore<Bytes, byte[]>>store("agg").withRetention(LONG);
    }

    private static Materialized<String, String, SessionStore<Bytes, byte[]>> keptSessions() {
        return Kit.<SessionStore<Bytes, byte[]>>store("agg").withRetention(LONG);
    }

    /** By default, sliding windows expire up to 2 ms before the last record that builds on them. */
    private static <V> Materialized<String, V, WindowStore<Bytes, byte[]>> retained(
            String kind, Materialized<String, V, WindowStore<Bytes, byte[]>> store) {
        return kind.equals("sliding") ? store.withRetention(LONG) : store;
    }

    private static Suppressed<Windowed<?>> untilClosed() {
        return Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()).withName("held");
    }

    /**
     * The rule "suppress wait": untilWindowCloses releases sliding windows and sessions while
     * they still take updates. This is what it builds, with its wait raised by 1 ms.
     */
    private static Suppressed<Windowed<?>> untilClosedAfter(Duration wait) {
        return ((FinalResultsSuppressionBuilder<Windowed<?>>) untilClosed()).buildFinalResultsSuppression(wait.plusMillis(1));
    }

    static <V> void out(Kit t, KTable<Windowed<String>, V> table) {
        table.toStream().to("out", Produced.keySerde(WindowedSerdes.timeWindowedSerdeFrom(String.class, t.params().size())));
    }

    private static <V> void sessionsOut(KTable<Windowed<String>, V> table) {
        table.toStream().to("out", Produced.keySerde(SESSION_KEYS));
    }
}
