package freshet.handover;

import com.fasterxml.jackson.databind.ObjectMapper;
import freshet.Jackson;
import java.time.Duration;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TableJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.SessionStore;

/** The Java side of the topologies in interop/twins. */
final class Topologies {
    public record Order(String id, String customer, long cents, String note) {}

    public record Total(long orders, long cents, String note) {
        Total plus(Order order) {
            return new Total(orders + 1, cents + order.cents(), order.note());
        }
    }

    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Serde<String> TEXT = Serdes.String();
    private static final Serde<Order> ORDER = Jackson.serde(JSON, Order.class);
    private static final Serde<Total> TOTAL = Jackson.serde(JSON, Total.class);
    private static final Duration MINUTE = Duration.ofMinutes(1);
    private static final Duration SHORT_GRACE = Duration.ofSeconds(30);
    private static final Duration LONG_GRACE = Duration.ofMinutes(13);
    private static final JoinWindows NEAR = JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(20), LONG_GRACE);

    private final StreamsBuilder builder;
    private final String prefix;
    private final String out;

    Topologies(StreamsBuilder builder, String prefix, String out) {
        this.builder = builder;
        this.prefix = prefix;
        this.out = out;
    }

    void add(String name) {
        switch (name) {
            case "count" -> orders().groupBy((key, order) -> order.customer(), Grouped.with(TEXT, ORDER))
                .count().toStream().to(out, Produced.with(TEXT, Serdes.Long()));
            case "windowed-count" -> orders().groupBy((key, order) -> order.customer(), Grouped.with("by-customer", TEXT, ORDER))
                .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE.multipliedBy(2), LONG_GRACE).advanceBy(MINUTE))
                .count(Materialized.as("counts"))
                .toStream().to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 120_000), Serdes.Long()));
            case "session" -> orders().groupByKey()
                .windowedBy(SessionWindows.ofInactivityGapAndGrace(Duration.ofSeconds(20), SHORT_GRACE))
                // With 1 ms more retention Java merges a session for as long as it is open, as Freshet does.
                .aggregate(() -> 0L, (key, order, count) -> count + 1, (key, earlier, later) -> earlier + later,
                    Materialized.<String, Long, SessionStore<Bytes, byte[]>>with(TEXT, Serdes.Long())
                        .withRetention(SHORT_GRACE.plusSeconds(20).plusMillis(1)))
                .toStream().to(out, Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), Serdes.Long()));
            case "suppress" -> orders().groupByKey()
                .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, SHORT_GRACE))
                .aggregate(() -> new Total(0, 0, ""), (key, order, total) -> total.plus(order), Materialized.with(TEXT, TOTAL))
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
                .toStream().to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 60_000), TOTAL));
            case "emit-on-close" -> orders().groupByKey()
                .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, SHORT_GRACE)).emitStrategy(EmitStrategy.onWindowClose())
                .count(Materialized.as("counts"))
                .toStream().to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 60_000), Serdes.Long()));
            case "left-join" -> orders().leftJoin(payments(), Topologies::pair, NEAR, StreamJoined.with(TEXT, ORDER, TEXT))
                .to(out, Produced.with(TEXT, TEXT));
            case "rekeyed-left-join" -> orders().selectKey((key, order) -> order.customer())
                .leftJoin(builder.stream(prefix + "visits", Consumed.with(TEXT, TEXT)), Topologies::pair, NEAR,
                    StreamJoined.with(TEXT, ORDER, TEXT).withName("seen").withStoreName("seen"))
                .to(out, Produced.with(TEXT, TEXT));
            case "foreign-key-join" -> carts().join(customers(), Order::customer, Topologies::pair)
                .toStream().to(out, Produced.with(TEXT, TEXT));
            case "foreign-key-left-join" -> builder.table(prefix + "carts", Consumed.with(TEXT, ORDER), Materialized.as("carts"))
                .leftJoin(builder.table(prefix + "customers", Consumed.with(TEXT, TEXT), Materialized.as("customers")),
                    Order::customer, Topologies::pair, TableJoined.as("owned"),
                    Materialized.<String, String, KeyValueStore<Bytes, byte[]>>as("owned").withKeySerde(TEXT).withValueSerde(TEXT))
                .toStream().to(out, Produced.with(TEXT, TEXT));
            default -> throw new IllegalArgumentException("no topology is named " + name);
        }
    }

    private KStream<String, Order> orders() {
        return builder.stream(prefix + "orders", Consumed.with(TEXT, ORDER));
    }

    private KStream<String, String> payments() {
        return builder.stream(prefix + "payments", Consumed.with(TEXT, TEXT));
    }

    private KTable<String, Order> carts() {
        return builder.table(prefix + "carts", Consumed.with(TEXT, ORDER));
    }

    private KTable<String, String> customers() {
        return builder.table(prefix + "customers", Consumed.with(TEXT, TEXT));
    }

    private static String pair(Order order, String other) {
        return order.id() + " " + order.note() + " " + (other == null ? "alone" : other);
    }
}
