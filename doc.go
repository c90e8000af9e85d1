// Package freshet is a stream processing runtime for Kafka, in the manner of Kafka Streams.
//
// This package is empty. Start with [github.com/freshet-go/freshet/streams].
package freshet
