// Package fetch reads partitions with raw Fetch requests, and hands out their records in chunks
// that are decoded as they are read.
//
// It replaces franz-go's consumer for three reasons: that one builds a 160-byte value for each
// record, hides the position past markers and gaps, and cannot pause a partition without dropping
// what was fetched. Connections, security and protocol versions are still franz-go's.
//
// Partitions whose record batches are larger than their share of the budget take turns. If tasks wait for each
// other or are slow, the batches that do not fit wait in a temporary file, in state.dir or else the system's
// temporary folder. That takes at most one batch for each partition, as fetched and as inflated. If the file
// cannot be written, they stay in memory and a warning says so. A batch is inflated a piece at a time, through
// its producer's window: up to 8 MiB, or more from zstd's level 20 on. A snappy batch that is not in Java's
// framing is inflated whole.
package fetch
