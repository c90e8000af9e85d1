package freshet.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import freshet.Jackson;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The benchmark's topologies, which mirror those of bench/internal/app. */
final class Topologies {
    static final String STORE = "counts";
    private static final Duration SPAN = Duration.ofSeconds(10);
    private static final Serde<String> STRING = Serdes.String();
    private static final Serde<Long> LONG = Serdes.Long();
    private static final Serde<byte[]> BYTES = Serdes.ByteArray();
    private static final Serde<Bid> BID = Jackson.serde(new ObjectMapper().registerModule(new BlackbirdModule()), Bid.class);

    /** A bean with accessors, since those are what Blackbird speeds up. */
    public static final class Bid {
        private long id, auction, bidder, price, time;
        private String channel, url;

        public long getId() { return id; }
        public long getAuction() { return auction; }
        public long getBidder() { return bidder; }
        public long getPrice() { return price; }
        public long getTime() { return time; }
        public String getChannel() { return channel; }
        public String getUrl() { return url; }
        public void setId(long v) { id = v; }
        public void setAuction(long v) { auction = v; }
        public void setBidder(long v) { bidder = v; }
        public void setPrice(long v) { price = v; }
        public void setTime(long v) { time = v; }
        public void setChannel(String v) { channel = v; }
        public void setUrl(String v) { url = v; }

        Bid withPrice(long v) {
            price = v;
            return this;
        }
    }

    private final StreamsBuilder builder = new StreamsBuilder();
    private final Main.Job job;
    private final Progress progress;

    Topologies(Main.Job job, Progress progress) {
        this.job = job;
        this.progress = progress;
    }

    Topology build() {
        String out = job.output();
        switch (job.topology()) {
            case "copy" -> read(0, BYTES).to(out, Produced.with(STRING, BYTES));
            case "json" -> read(0, BID).mapValues(b -> b.withPrice(b.price * 908 / 1000)).to(out, Produced.with(STRING, BID));
            case "wordcount" -> builder.stream(job.inputs().get(0), Consumed.with(STRING, STRING))
                .peek((k, line) -> progress.begin())
                .flatMapValues(Topologies::words)
                .selectKey((k, word) -> word)
                .repartition(Repartitioned.with(STRING, STRING).withName(STORE))
                .peek((k, word) -> progress.count())
                .groupByKey().count(Materialized.as(STORE))
                .toStream().to(out, Produced.with(STRING, LONG));
            case "window" -> read(0, BID).groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(SPAN).advanceBy(Duration.ofSeconds(2)))
                .count(Materialized.as(STORE))
                .toStream().to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, SPAN.toMillis()), LONG));
            case "session" -> read(0, BID).groupByKey()
                .windowedBy(SessionWindows.ofInactivityGapWithNoGrace(SPAN))
                .count(Materialized.as(STORE))
                .toStream().to(out, Produced.with(WindowedSerdes.sessionWindowedSerdeFrom(String.class), LONG));
            case "join" -> read(0, BID)
                .join(read(1, BID), (a, b) -> a.withPrice(Math.max(a.price, b.price)),
                    JoinWindows.ofTimeDifferenceWithNoGrace(SPAN), StreamJoined.with(STRING, BID, BID).withStoreName("pairs"))
                .to(out, Produced.with(STRING, BID));
            case "count" -> read(0, BYTES).groupByKey().count(Materialized.as(STORE))
                .toStream().to(out, Produced.with(STRING, LONG));
            default -> throw new IllegalArgumentException("no topology " + job.topology());
        }
        return builder.build();
    }

    private <V> KStream<String, V> read(int input, Serde<V> values) {
        return builder.stream(job.inputs().get(input), Consumed.with(STRING, values)).peek((k, v) -> progress.count());
    }

    /** Splits by a loop, which is several times faster than a regular expression. */
    private static List<String> words(String line) {
        List<String> words = new ArrayList<>(16);
        int start = 0;
        for (int i = 0; i <= line.length(); i++) {
            if (i == line.length() || !isWordChar(line.charAt(i))) {
                if (i > start) {
                    words.add(line.substring(start, i).toLowerCase(Locale.ROOT));
                }
                start = i + 1;
            }
        }
        return words;
    }

    private static boolean isWordChar(char c) {
        return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9';
    }
}
