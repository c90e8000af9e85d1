package freshet.bench;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.zip.CRC32;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.QueryableStoreTypes;

/** Java's side of the benchmark. Its argument and output are those of bench/internal/app. */
public final class Main {
    record Job(String topology, String mode, List<String> inputs, String output, long warmUp, long records, Map<String, String> settings) {}

    public static void main(String[] args) throws Exception {
        Job job = new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES).readValue(args[0], Job.class);
        Properties settings = new Properties();
        settings.putAll(job.settings());
        Progress progress = new Progress();
        try (KafkaStreams app = new KafkaStreams(new Topologies(job, progress).build(), settings)) {
            app.setUncaughtExceptionHandler(e -> {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
                return null;
            });
            app.setGlobalStateRestoreListener(counting(progress));
            app.start();
            if (!job.mode().equals("serve")) {
                if (job.warmUp() > 0) {
                    progress.markAt("warm", job.warmUp());
                }
                progress.markAt("done", job.records());
            }
            if (job.mode().equals("restore")) {
                Progress.mark("digest", digest(app));
            }
            System.in.readAllBytes();
        }
    }

    private static StateRestoreListener counting(Progress progress) {
        return new StateRestoreListener() {
            @Override
            public void onRestoreStart(TopicPartition partition, String store, long from, long to) {
                if (to > from) {
                    progress.begin();
                }
            }

            @Override
            public void onBatchRestored(TopicPartition partition, String store, long offset, long records) {
                if (records > 0) {
                    progress.add(records);
                }
            }

            @Override
            public void onRestoreEnd(TopicPartition partition, String store, long total) {}
        };
    }

    /** Sums each key's checksum times its count. */
    private static long digest(KafkaStreams app) throws InterruptedException {
        while (app.state() != KafkaStreams.State.RUNNING) {
            Thread.sleep(10);
        }
        long sum = 0;
        try (KeyValueIterator<String, Long> rows = app.store(
                StoreQueryParameters.fromNameAndType(Topologies.STORE, QueryableStoreTypes.<String, Long>keyValueStore())).all()) {
            while (rows.hasNext()) {
                KeyValue<String, Long> row = rows.next();
                CRC32 crc = new CRC32();
                crc.update(row.key.getBytes(StandardCharsets.UTF_8));
                sum += crc.getValue() * row.value;
            }
        }
        return sum;
    }
}
