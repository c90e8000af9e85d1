package freshet.nexmark;

import java.util.List;
import java.util.Properties;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.Metric;
import org.apache.flink.metrics.MetricConfig;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.reporter.MetricReporter;
import org.apache.flink.metrics.reporter.MetricReporterFactory;

/** Follows the counts that Flink's sources keep anyway, so that the marks add nothing to a query. */
public final class Progress implements MetricReporterFactory, MetricReporter {
    private static final List<Counter> SOURCES = new CopyOnWriteArrayList<>();

    /** Prints a mark, at which the harness reads its clocks. */
    static void mark(String name, long number) {
        System.out.println("@" + name + " " + number);
    }

    /** Waits until the sources have read so many records, and prints their count. */
    static void markAt(String name, long goal) throws InterruptedException {
        while (records() < goal) {
            Thread.sleep(10);
        }
        mark(name, records());
    }

    private static long records() {
        return SOURCES.stream().mapToLong(Counter::getCount).sum();
    }

    @Override
    public void notifyOfAddedMetric(Metric metric, String name, MetricGroup group) {
        if (name.equals("numRecordsIn") && group.getAllVariables().getOrDefault("<operator_name>", "").startsWith("Source:")) {
            SOURCES.add((Counter) metric);
        }
    }

    @Override
    public void notifyOfRemovedMetric(Metric metric, String name, MetricGroup group) {}

    @Override
    public MetricReporter createMetricReporter(Properties properties) {
        return this;
    }

    @Override
    public void open(MetricConfig config) {}

    @Override
    public void close() {}
}
