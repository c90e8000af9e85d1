package freshet.conformance;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.function.Consumer;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.test.TestRecord;

/**
 * Runs cases on Kafka Streams' test driver for interop/conformance. It prints its topologies' names,
 * and then answers each line of JSON on standard input with all that the case wrote to any topic.
 *
 * <p>The arguments are a directory for state, and "memory" or "disk".
 */
public final class Oracle {
    /** Where the wall clock starts, on both sides. */
    private static final Instant START = Instant.parse("2025-01-01T00:00:00Z");

    record Header(String key, String value) {}

    record Input(String topic, String key, String value, long time, List<Header> headers, long pause) {}

    record Case(String topology, Kit.Params params, List<Input> inputs, boolean stock) {}

    record RawHeader(String key, byte[] value) {}

    record Output(int step, byte[] key, byte[] value, long time, List<RawHeader> headers) {}

    record Failure(int step, String cause) {}

    record Result(Map<String, List<Output>> topics, Failure failure) {}

    private final Map<String, Consumer<Kit>> topologies = new TreeMap<>();
    private final Properties settings = new Properties();
    private final TopologyConfig config;
    private final boolean disk;

    private Oracle(String stateDir, boolean disk) {
        this.disk = disk;
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "app");
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:9092"); // never dialled
        settings.put(StreamsConfig.STATE_DIR_CONFIG, stateDir);
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.METRIC_REPORTER_CLASSES_CONFIG, "");
        if (!disk) {
            settings.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, MemoryStores.class);
        }
        config = new TopologyConfig(new StreamsConfig(settings));
        Stateless.register(topologies);
        Aggregates.register(topologies);
        Windows.register(topologies);
        Tables.register(topologies);
        Joins.register(topologies);
        Processors.register(topologies);
    }

    public static void main(String[] args) throws Exception {
        PrintStream answers = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        System.setOut(System.err); // Log4j writes to standard output.
        Oracle oracle = new Oracle(args[0], args[1].equals("disk"));
        ObjectMapper json = new ObjectMapper();
        answers.println(json.writeValueAsString(oracle.topologies.keySet()));
        answers.flush();
        BufferedReader cases = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = cases.readLine()) != null; ) {
            answers.println(json.writeValueAsString(oracle.run(json.readValue(line, Case.class))));
            answers.flush();
        }
    }

    private Result run(Case c) {
        StreamsBuilder builder = new StreamsBuilder(config);
        topologies.get(c.topology).accept(new Kit(builder, c.params, disk, c.stock));
        Map<String, List<Output>> topics = new HashMap<>();
        try (TopologyTestDriver driver = new TopologyTestDriver(builder.build(), settings, START)) {
            long now = START.toEpochMilli();
            for (int step = 0; step < c.inputs.size(); step++) {
                Input input = c.inputs.get(step);
                try {
                    send(driver, input);
                } catch (RuntimeException e) {
                    Throwable cause = e;
                    while (cause.getCause() != null) {
                        cause = cause.getCause();
                    }
                    return new Result(topics, new Failure(step, cause.toString()));
                }
                now += input.pause;
                collect(driver, step, now, topics);
            }
        }
        return new Result(topics, null);
    }

    private static void send(TopologyTestDriver driver, Input input) {
        if (input.pause > 0) {
            driver.advanceWallClockTime(Duration.ofMillis(input.pause));
        }
        RecordHeaders headers = new RecordHeaders();
        if (input.headers != null) {
            input.headers.forEach(h -> headers.add(h.key, h.value == null ? null : h.value.getBytes(StandardCharsets.UTF_8)));
        }
        driver.createInputTopic(input.topic, new StringSerializer(), new StringSerializer())
            .pipeInput(new TestRecord<>(input.key, input.value, headers, input.time));
    }

    private static void collect(TopologyTestDriver driver, int step, long now, Map<String, List<Output>> topics) {
        for (String topic : driver.producedTopicNames()) {
            for (var r : driver.createOutputTopic(topic, new ByteArrayDeserializer(), new ByteArrayDeserializer()).readRecordsToList()) {
                List<RawHeader> headers = new ArrayList<>();
                r.headers().forEach(h -> headers.add(new RawHeader(h.key(), h.value())));
                // A producer gives its own clock to a record that has no timestamp.
                long time = r.timestamp() == null ? now : r.timestamp();
                topics.computeIfAbsent(topic, t -> new ArrayList<>()).add(new Output(step, r.key(), r.value(), time, headers));
            }
        }
    }
}
