// Package registry has serdes for Avro, Protobuf and JSON Schema that keep their schemas in a
// Schema Registry, in Confluent's wire format.
//
// A serde asks the registry when it first writes to a topic or reads a schema id, and remembers the answer, so
// an outage stops only the schemas that it has not seen. An error that is not the record's fault matches
// [serde.ErrOutage], so an app never skips or dead-letters a record for it.
//
// # Settings
//
//   - With several addresses, a request moves on to the next when one fails.
//   - schema.registry.ssl.* gives trust and key stores. The brokers' own are not used.
//   - For OAuth, pass a [Transport] that adds tokens.
//   - use.latest.version takes the subject's latest schema as of the first write.
//   - For a context, have the strategy of [Subject] return names such as :.eu:orders-value. Ids and references
//     are then looked up there.
//
// # Ids in keys
//
// A key's bytes include its schema's id, and the registry gives each spelling of a schema its own. So changing
// a key's schema moves keys to other partitions and store entries, as in Java. An Avro key may not contain a
// map.
//
// A Protobuf schema gets the id that Confluent's clients get, and normalize.schemas evens out other
// differences. But a subject that already has the schema as .proto source, or not normalised, keeps that id.
// Once one of an app's internal topics has such an id for its keys, they all use it. Any other subject with
// both spellings takes Confluent's.
//
// # Ids in headers
//
// Confluent's serializers can put the id in the header __key_schema_id or __value_schema_id. These serdes read
// it there, and write it as a prefix. An app drops such a header from its output, unless it passes the bytes
// on unchanged with Bytes or String. Once a record has waited in a store or an asynchronous call, the app
// cannot tell: it keeps the header if all of that task's sources use those two serdes.
//
// # Rules
//
// These serdes apply no data contract rule, such as ENCRYPT, and refuse a schema that has one in force. A
// writer checks its own schema and its subject's latest. A reader checks the record's schema, and under
// use.latest.version also the latest and the migrations to it.
//
// # Failures
//
//   - A record is bad, and goes to the error policy, if it has a wrong magic byte, an unknown id, a damaged
//     payload, a schema that does not resolve, or a value that does not fit.
//   - A refused connection, a timeout, a TLS failure, and HTTP 401, 403, 408, 429 or 5xx are retried, as
//     [Retries] and [Timeout] say. The error is then [serde.ErrOutage].
//   - These give [serde.ErrOutage] at once: a schema that the registry rejects or lacks on writing, a rule, a
//     missing reference, a redirect, and a 404 that is not "schema not found".
//
// # Limits
//
//   - A serde has one Go type.
//   - A serde remembers 10,000 topics, and 1,000 ids for each. An answer may have 16 MiB, and a schema 1,000
//     references.
//   - Avro nests to 1,000 levels, and an array may come in 100 blocks. An array is read with at most 4,096
//     items if they take no bytes, or if it is a record's first field and holds that same record.
//   - Protobuf nests to 10,000 levels. [Validate] takes 100 levels, and numbers of 400 digits with exponents
//     below 1,000. A pattern that backtracks may take 1 second for a value.
//   - Payloads are tested against Java's Avro 1.12 and Protobuf 4.36. make registry exchanges records and
//     compares ids with Confluent's Python client 2.16, over a stand-in for the registry. Confluent's own
//     server and Java serializers are not in the tests.
package registry
