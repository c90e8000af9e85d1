package freshet.conformance;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** What a topology is built from, and the callbacks that many share. kit.go is its twin. */
record Kit(StreamsBuilder builder, Params params, boolean disk, boolean stock) {
    /** A case's durations, in milliseconds, and a small count. */
    record Params(long size, long advance, long after, long grace, int limit) {}

    Duration size() {
        return Duration.ofMillis(params.size);
    }

    Duration advance() {
        return Duration.ofMillis(params.advance);
    }

    Duration after() {
        return Duration.ofMillis(params.after);
    }

    Duration grace() {
        return Duration.ofMillis(params.grace);
    }

    KStream<String, String> stream(String topic) {
        return builder.stream(topic);
    }

    KTable<String, String> table(String topic) {
        return builder.table(topic, store(topic));
    }

    KTable<String, String> versioned(String topic) {
        return builder.table(topic, history(topic));
    }

    Materialized<String, String, KeyValueStore<Bytes, byte[]>> history(String name) {
        return Materialized.<String, String>as(Stores.persistentVersionedKeyValueStore(name, size().plus(grace())))
            .withKeySerde(Serdes.String()).withValueSerde(Serdes.String());
    }

    static <S extends StateStore> Materialized<String, String, S> store(String name) {
        return Materialized.<String, String, S>as(name).withKeySerde(Serdes.String()).withValueSerde(Serdes.String());
    }

    static <S extends StateStore> Materialized<String, Long, S> counts(String name) {
        return Materialized.<String, Long, S>as(name).withKeySerde(Serdes.String()).withValueSerde(Serdes.Long());
    }

    static void out(KTable<String, String> table) {
        table.toStream().to("out");
    }

    /** A value's first letter, which serves as a new key or a foreign key. "-" stands for null. */
    static String ref(String value) {
        return value == null || value.isEmpty() || value.startsWith("-") ? null : value.substring(0, 1);
    }

    /** As ref, but never null. */
    static String group(String value) {
        return ref(value) == null ? "none" : ref(value);
    }

    /** True for about half of all values. */
    static boolean even(String value) {
        return value != null && !value.isEmpty() && value.charAt(value.length() - 1) % 2 == 0;
    }

    /** A key as a Go callback reads it, unless its type is an Optional. */
    static String plain(String key) {
        return key == null ? "" : key;
    }

    static String append(String key, String value, String aggregate) {
        return aggregate + "+" + key + value;
    }

    /**
     * The rule "no initializer": append for an aggregate whose initializer gives null. Without a
     * cache, Java reports any other initial value downstream as a new key's old value.
     */
    static String appendFromNull(String key, String value, String aggregate) {
        return append(key, value, aggregate == null ? "0" : aggregate);
    }

    static String pair(String left, String right) {
        return "(" + left + "," + right + ")";
    }

    static String keyedPair(String key, String left, String right) {
        return plain(key) + pair(left, right);
    }
}
