package freshet.conformance;

import static freshet.conformance.Kit.even;
import static freshet.conformance.Kit.group;
import static freshet.conformance.Kit.ref;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Named;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;

/** The twins of stateless.go. */
final class Stateless {
    private Stateless() {}

    static void register(Map<String, Consumer<Kit>> all) {
        all.put("filter", t -> t.stream("a").filter((k, v) -> v == null || even(v)).peek((k, v) -> {}).to("out"));
        all.put("map", t -> t.stream("a").map((k, v) -> KeyValue.pair(ref(v), k)).to("out"));
        all.put("map-values", t -> t.stream("a").mapValues((k, v) -> even(v) ? null : k + ":" + v).to("out"));
        all.put("select-key", t -> t.stream("a").selectKey((k, v) -> ref(v)).to("out"));
        all.put("flat-map", t -> t.stream("a")
            .flatMap((k, v) -> even(v) ? List.<KeyValue<String, String>>of() : List.of(KeyValue.pair(ref(v), k), KeyValue.pair(k, v)))
            .to("out"));
        all.put("flat-map-values", t -> t.stream("a")
            .flatMapValues((k, v) -> even(v) ? List.<String>of() : Arrays.asList(v, k, ref(v)))
            .to("out"));
        all.put("branch-merge", t -> {
            var branches = t.stream("a").split(Named.as("is-"))
                .branch((k, v) -> even(v), Branched.as("even"))
                .branch((k, v) -> k == null, Branched.as("keyless"))
                .defaultBranch(Branched.as("other"));
            branches.get("is-keyless").to("out-2");
            branches.get("is-even").mapValues(v -> "even " + v).merge(branches.get("is-other")).merge(t.stream("b")).to("out");
        });
        all.put("fan-out", t -> {
            var source = t.stream("a");
            var first = source.mapValues(v -> "1" + v);
            source.mapValues(v -> "2" + v).to("out");
            first.to("out");
            first.mapValues(v -> "3" + v).to("out");
        });
        all.put("route", t -> t.stream("a").to((k, v, context) -> even(v) ? "out" : "out-2"));
        all.put("headers", t -> t.stream("a").processValues(Stamp::new).to("out"));
        all.put("event-time", t -> t.builder()
            .stream("a", Consumed.<String, String>with(
                (r, time) -> Kit.plain((String) r.value()).length() * t.params().size() - t.params().after()))
            .to("out"));
        all.put("event-time-tombstones", t -> t.builder()
            .stream("a", Consumed.<String, String>with(
                (r, time) -> r.value() == null ? r.timestamp() : ((String) r.value()).length() * t.params().size() - t.params().after()))
            .to("out"));
        all.put("several-topics", t -> t.builder().stream(List.of("a", "b")).to("out"));
        all.put("topic-pattern", t -> t.builder().stream(Pattern.compile("[ab]")).to("out"));
        all.put("repartition", t -> t.stream("a").selectKey((k, v) -> ref(v)).repartition(Repartitioned.as("moved")).to("out"));
        all.put("stateless-chain", t -> t.stream("a")
            .flatMapValues((k, v) -> Arrays.asList(v, k))
            .filter((k, v) -> v != null)
            .map((k, v) -> KeyValue.pair(group(v), k + v))
            .repartition(Repartitioned.as("moved"))
            .mapValues((k, v) -> k + v)
            .to("out"));
    }

    /** Adds a header, and puts the record's time and position into its value. */
    private static final class Stamp extends ContextualFixedKeyProcessor<String, String, String> {
        @Override
        public void process(FixedKeyRecord<String, String> r) {
            var headers = new RecordHeaders(r.headers().toArray());
            headers.add("seen", String.valueOf(r.value()).getBytes(StandardCharsets.UTF_8));
            var at = context().recordMetadata().orElseThrow();
            String facts = r.value() + " " + r.timestamp() + " " + at.topic() + " " + at.partition() + " " + at.offset();
            context().forward(r.withHeaders(headers).withValue(facts));
        }
    }
}
