// Package avro describes the topics that Debezium writes with Confluent's AvroConverter. It stands apart
// so that a program which reads JSON links no Avro.
package avro

import (
	"errors"
	"fmt"

	"github.com/twmb/avro"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/streams/debezium"
)

// envelope is the part of an event's schema that a debezium.Change has. Avro matches records by their
// names without the namespace, and these are the same for every table and connector.
const envelope = `{"type":"record","name":"Envelope","fields":[
	{"name":"before","type":["null",%s],"default":null},
	{"name":"after","type":["null","Value"],"default":null},
	{"name":"source","type":{"type":"record","name":"Source","fields":[
		{"name":"ts_ms","type":"long"},
		{"name":"lsn","type":["null","long"],"default":null},
		{"name":"file","type":["null","string"],"default":null},
		{"name":"pos","type":["null","long"],"default":null},
		{"name":"scn","type":["null","string"],"default":null}]}},
	{"name":"op","type":"string"}]}`

// Topic describes a topic for [debezium.From]. K is a struct with every column of the key, and R one with
// the columns that are wanted. Fields match by their `avro:"name"` tags. A column that may be null
// needs a pointer.
func Topic[K, R any](c *registry.Client, name string) (topic serde.Topic[K, debezium.Change[R]], _ error) {
	key, keyErr := avro.SchemaFor[K](avro.WithName("Key"))
	row, rowErr := avro.SchemaFor[R](avro.WithName("Value"))
	if err := errors.Join(keyErr, rowErr); err != nil {
		return topic, fmt.Errorf("the key and the row of %s must be structs with a field for each column: %w", name, err)
	}
	topic.Name = name
	topic.Key, keyErr = registry.Avro[K](c, key.String())
	topic.Value, rowErr = registry.Avro[debezium.Change[R]](c, fmt.Sprintf(envelope, row))
	return topic, errors.Join(keyErr, rowErr)
}
