import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.kafka.common.utils.Utils;

/** For each line of hexadecimal on standard input, prints the hash that Kafka partitions that key by. */
public class Murmur {
    public static void main(String[] args) {
        new BufferedReader(new InputStreamReader(System.in)).lines()
            .forEach(hex -> System.out.println(Utils.toPositive(Utils.murmur2(HexFormat.of().parseHex(hex)))));
    }
}
