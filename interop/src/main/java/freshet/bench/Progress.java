package freshet.bench;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.LongAdder;

/** Counts records, and prints the marks at which the harness reads its clocks. */
final class Progress {
    private final AtomicBoolean begun = new AtomicBoolean();
    private final LongAdder records = new LongAdder();

    static void mark(String name, long number) {
        System.out.println("@" + name + " " + number);
    }

    void begin() {
        if (!begun.get() && begun.compareAndSet(false, true)) {
            mark("first", 0);
        }
    }

    void count() {
        add(1);
    }

    void add(long n) {
        begin();
        records.add(n);
    }

    /** Waits until the count reaches a goal, and prints it. */
    void markAt(String name, long goal) throws InterruptedException {
        while (records.sum() < goal) {
            Thread.sleep(10);
        }
        mark(name, records.sum());
    }
}
