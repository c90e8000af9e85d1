package freshet.conformance;

import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.DslWindowParams;
import org.apache.kafka.streams.state.WindowBytesStoreSupplier;
import org.apache.kafka.streams.state.WindowStore;
import org.apache.kafka.streams.state.internals.InMemoryWindowBytesStoreSupplier;
import org.apache.kafka.streams.state.internals.InMemoryWindowStore;

/**
 * Java's in-memory stores, which open much faster than its default ones. In a stream join the two
 * disagree: in memory a null value advances expiry, and in RocksDB it does nothing. These do nothing.
 */
public final class MemoryStores extends BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers {
    @Override
    public WindowBytesStoreSupplier windowStore(DslWindowParams p) {
        if (!p.retainDuplicates()) {
            return super.windowStore(p);
        }
        return new InMemoryWindowBytesStoreSupplier(p.name(), p.retentionPeriod().toMillis(), p.windowSize().toMillis(), true) {
            @Override
            public WindowStore<Bytes, byte[]> get() {
                return new InMemoryWindowStore(name(), retentionPeriod(), windowSize(), true, metricsScope()) {
                    @Override
                    public void put(Bytes key, byte[] value, long start) {
                        if (value != null) {
                            super.put(key, value, start);
                        }
                    }
                };
            }
        };
    }
}
