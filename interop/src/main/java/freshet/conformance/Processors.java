package freshet.conformance;

import static freshet.conformance.Kit.group;
import static freshet.conformance.Kit.ref;

import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.VersionedKeyValueStore;
import org.apache.kafka.streams.state.VersionedRecord;
import org.apache.kafka.streams.state.WindowStore;

/** The twins of processors.go. Each writes a record to its store, and forwards what it then reads. */
final class Processors {
    private static final Serde<String> TEXT = Serdes.String();

    private Processors() {}

    static void register(Map<String, Consumer<Kit>> all) {
        all.put("store-key-value", t -> probe(t, keyValue(t), (store, r) -> {
            String before = store.get(r.key());
            store.put(r.key(), r.value());
            return before + list(store.all()) + list(store.reverseAll())
                + list(store.range("a", group(r.value()))) + list(store.reverseRange("a", group(r.value())))
                + list(store.prefixScan(group(r.value()), TEXT.serializer()));
        }));
        all.put("store-window", t -> probe(t, windows(t), (store, r) -> {
            long start = r.timestamp() - r.timestamp() % t.params().advance();
            String before = store.fetch(r.key(), start);
            store.put(r.key(), r.value(), start);
            Instant from = Instant.ofEpochMilli(Math.max(0, start - t.params().size())), to = Instant.ofEpochMilli(start + t.params().after());
            return before + list(store.fetch(r.key(), from, to)) + list(store.backwardFetch(r.key(), from, to));
        }));
        all.put("store-session", t -> probe(t, sessions(t), (store, r) -> {
            long start = r.timestamp(), end = start + (ref(r.value()) == null ? 0 : t.params().after());
            store.put(new Windowed<>(r.key(), new SessionWindow(start, end)), r.value());
            return list(store.findSessions(r.key(), Math.max(0, start - t.params().size()), end), k -> k.window().start() + "-" + k.window().end());
        }));
        all.put("store-versioned", t -> probe(t, versions(t), (store, r) -> {
            store.put(r.key(), r.value(), r.timestamp());
            return Kit.pair(version(store.get(r.key())), version(store.get(r.key(), Math.max(0, r.timestamp() - t.params().after()))));
        }));
        all.put("timer-stream-time", t -> timer(t, PunctuationType.STREAM_TIME));
        all.put("timer-wall-time", t -> timer(t, PunctuationType.WALL_CLOCK_TIME));
    }

    private static StoreBuilder<KeyValueStore<String, String>> keyValue(Kit t) {
        return Stores.keyValueStoreBuilder(t.disk() ? Stores.persistentKeyValueStore("s") : Stores.inMemoryKeyValueStore("s"), TEXT, TEXT);
    }

    private static StoreBuilder<WindowStore<String, String>> windows(Kit t) {
        Duration retention = t.size().plus(t.grace());
        return Stores.windowStoreBuilder(
            t.disk() ? Stores.persistentWindowStore("s", retention, t.size(), false) : Stores.inMemoryWindowStore("s", retention, t.size(), false),
            TEXT, TEXT);
    }

    private static StoreBuilder<SessionStore<String, String>> sessions(Kit t) {
        return Stores.sessionStoreBuilder(Stores.persistentSessionStore("s", t.size().plus(t.grace())), TEXT, TEXT);
    }

    private static StoreBuilder<VersionedKeyValueStore<String, String>> versions(Kit t) {
        return Stores.versionedKeyValueStoreBuilder(Stores.persistentVersionedKeyValueStore("s", t.size().plus(t.grace())), TEXT, TEXT);
    }

    private static <S extends StateStore> void probe(Kit t, StoreBuilder<S> store, BiFunction<S, Record<String, String>, String> use) {
        t.builder().addStateStore(store);
        t.stream("a").process(() -> new ContextualProcessor<String, String, String, String>() {
            @Override
            public void process(Record<String, String> r) {
                if (r.key() != null) {
                    context().forward(r.withValue(use.apply(context().getStateStore("s"), r)));
                }
            }
        }, "s").to("out");
    }

    /** Keeps records in a store, which a timer reads and writes. */
    private static void timer(Kit t, PunctuationType type) {
        t.builder().addStateStore(keyValue(t));
        t.stream("a").process(() -> new ContextualProcessor<String, String, String, String>() {
            private KeyValueStore<String, String> store;

            @Override
            public void init(ProcessorContext<String, String> context) {
                store = context.getStateStore("s");
                context.schedule(t.size(), type, now -> {
                    context.forward(new Record<>("tick", list(store.all()), now));
                    store.delete("a");
                    store.put("tick", Long.toString(now));
                });
            }

            @Override
            public void process(Record<String, String> r) {
                if (r.key() != null) {
                    store.put(r.key(), r.value());
                }
            }
        }, "s").to("out");
    }

    private static String version(VersionedRecord<String> found) {
        return found == null ? null : found.value();
    }

    private static <K> String list(KeyValueIterator<K, String> entries) {
        return list(entries, String::valueOf);
    }

    private static <K> String list(KeyValueIterator<K, String> entries, Function<K, String> name) {
        try (entries) {
            StringBuilder text = new StringBuilder("[");
            entries.forEachRemaining(e -> text.append(name.apply(e.key)).append('=').append(e.value).append(';'));
            return text.append(']').toString();
        }
    }
}
