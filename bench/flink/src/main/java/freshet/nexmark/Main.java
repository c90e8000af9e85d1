package freshet.nexmark;

import java.io.IOException;
import java.io.InputStream;
import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Flink's side of Nexmark: one query, in a cluster within this process. Its first argument and its
 * output are those of bench/internal/app, and its second argument is the state backend.
 */
public final class Main {
    record Job(String topology, List<String> inputs, String output, long warmUp, long records, Map<String, String> settings) {}

    /** Turns a window's bound into epoch milliseconds, as the events have their times. */
    public static final class Millis extends ScalarFunction {
        public Long eval(@DataTypeHint("TIMESTAMP(3)") LocalDateTime time) {
            return time.toInstant(ZoneOffset.UTC).toEpochMilli();
        }
    }

    public static void main(String[] args) throws Exception {
        // Flink's own threads would keep the process alive.
        Thread.currentThread().setUncaughtExceptionHandler((thread, e) -> {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Job job = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES).readValue(args[0], Job.class);
        TableEnvironment tables = TableEnvironment.create(configuration(job, args[1]));
        tables.createTemporarySystemFunction("MILLIS", Millis.class);
        Thread marks = new Thread(() -> markProgress(job));
        marks.start();
        for (String statement : sql(job).strip().split(";")) {
            tables.executeSql(statement).await();
        }
        marks.join(1000);
        if (marks.isAlive()) {
            throw new IllegalStateException("the sources' counts never reached the warm-up's " + job.warmUp());
        }
        Progress.mark("done", job.records());
        System.in.readAllBytes();
        System.exit(0);
    }

    private static void markProgress(Job job) {
        try {
            Progress.markAt("first", 1);
            Progress.markAt("warm", job.warmUp());
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private static Configuration configuration(Job job, String backend) throws IOException {
        Path dir = Files.createDirectories(Path.of(job.settings().get("state.dir")));
        Properties settings = new Properties();
        settings.load(new StringReader(resource("flink.properties")));
        settings.put("state.backend.type", backend);
        settings.put("io.tmp.dirs", dir.toString());
        settings.put("execution.checkpointing.dir", dir.resolve("checkpoints").toUri().toString());
        settings.put("metrics.reporter.progress.factory.class", Progress.class.getName());
        return ConfigurationUtils.createConfiguration(settings);
    }

    private static String sql(Job job) throws IOException {
        String kafka = "'properties.bootstrap.servers' = '%s', 'value.format' = 'json'".formatted(job.settings().get("bootstrap.servers"));
        String source = kafka + """
            , 'connector' = 'kafka', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
            'properties.isolation.level' = 'read_committed', 'properties.max.poll.records' = '5000'""";
        String sink = kafka + """
            , 'topic' = '%1$s', 'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '%1$s',
            'properties.transaction.timeout.ms' = '600000', 'properties.batch.size' = '262144', 'properties.linger.ms' = '100'""".formatted(job.output());
        return (resource(job.inputs().size() == 1 ? "bids.sql" : "sellers.sql") + resource(job.topology() + ".sql"))
            .replace("${first}", source + ", 'topic' = '" + job.inputs().get(0) + "'")
            .replace("${last}", source + ", 'topic' = '" + job.inputs().get(job.inputs().size() - 1) + "'")
            .replace("${sink}", sink);
    }

    private static String resource(String name) throws IOException {
        try (InputStream in = Main.class.getResourceAsStream("/" + name)) {
            return new String(in.readAllBytes(), StandardCharsets.UTF_8);
        }
    }
}
