import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Sends each line of hexadecimal on standard input as a key. The arguments are the brokers and the topic. */
public class ProduceKeys {
    public static void main(String[] args) {
        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", args[0]), bytes, bytes)) {
            new BufferedReader(new InputStreamReader(System.in)).lines()
                .forEach(hex -> producer.send(new ProducerRecord<>(args[1], HexFormat.of().parseHex(hex), new byte[0])));
        }
    }
}
