package freshet.handover;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Runs many Kafka Streams apps in one JVM. Each line of input is a command with tabs between its
 * fields, and is answered by the line "done":
 *
 * <pre>
 * start  topology  input-prefix  output-topic  key=value...
 * stop   application.id...
 * </pre>
 *
 * Any failure ends the process.
 */
public final class Main {
    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> die(error));
        Map<String, KafkaStreams> apps = new HashMap<>();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            List<String> fields = List.of(line.split("\t"));
            if (fields.get(0).equals("start")) {
                Properties settings = new Properties();
                for (String setting : fields.subList(4, fields.size())) {
                    String[] pair = setting.split("=", 2);
                    settings.put(pair[0], pair[1]);
                }
                StreamsBuilder builder = new StreamsBuilder();
                new Topologies(builder, fields.get(2), fields.get(3)).add(fields.get(1));
                KafkaStreams app = new KafkaStreams(builder.build(settings), settings);
                app.setUncaughtExceptionHandler(error -> {
                    die(error);
                    return null;
                });
                apps.put(settings.getProperty("application.id"), app);
                app.start();
            } else {
                for (String id : fields.subList(1, fields.size())) {
                    apps.remove(id).close(CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
                }
            }
            System.out.println("done");
        }
        Runtime.getRuntime().halt(0);
    }

    private static void die(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }
}
