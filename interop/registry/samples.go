package main

import (
	"encoding/json"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/freshet-go/freshet/interop/registry/trippb"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
)

// sample is a value with its schema.
type sample struct {
	name   string
	python ask
	// serde returns ours, which takes and gives values as JSON.
	serde func(*registry.Client, ...registry.Option) (serde.Serde[json.RawMessage], error)
}

type trip struct {
	Rider string   `avro:"rider" json:"rider"`
	Cents int64    `avro:"cents" json:"cents"`
	Tip   *float64 `avro:"tip" json:"tip"`
	Legs  []struct {
		Street string `avro:"street" json:"street"`
	} `avro:"legs" json:"legs"`
}

const tripValue = `{"rider": "Zoë L", "cents": -9007199254740993, "tip": 1.5, "legs": [{"street": "High"}]}`

var samples = []sample{
	structured("Avro", "AVRO", registry.Avro[trip], `{"name": "Trip", "namespace": "trips", "type": "record", "z": 1, "a": 2, "fields": [
		{"name": "rider", "type": {"type": "string"}}, {"name": "cents", "type": "long"},
		{"name": "tip", "type": ["null", "double"], "default": null},
		{"name": "legs", "type": {"type": "array", "items": "trips.Place"}}]}`,
		"trips.Place", `{"type": "record", "name": "Place", "namespace": "trips", "fields": [{"name": "street", "type": "string"}]}`),
	structured("JSON Schema", "JSON", validated, `{"title": "Trip", "type": "object", "properties": {
		"rider": {"type": "string", "pattern": "^(?!admin).+\\u0020.+$"}, "cents": {"type": "integer"}, "tip": {"type": "number"},
		"legs": {"type": "array", "items": {"$ref": "place.json"}}}}`,
		"place.json", `{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "required": ["street"]}`),
	message[*trippb.Rider]("Protobuf, first message", `{"riderId": "7"}`),
	message[*trippb.Trip]("Protobuf, second message", `{"rider": {"riderId": "7"}, "tolls": {"bridge": -1}, "legs": [{"to": {"streetName": "Zoë"}}],
		"start": "2026-01-01T00:00:00Z", "tip": 0.5, "state": "STATE_PAID", "cash": true}`),
	message[*trippb.Trip_Leg]("Protobuf, nested after a map", `{"to": {"streetName": "High"}}`),
}

func validated(c *registry.Client, schema string, opts ...registry.Option) (serde.Serde[trip], error) {
	return registry.JSONSchema[trip](c, schema, append(opts, registry.Validate())...)
}

func structured(name, kind string, create func(*registry.Client, string, ...registry.Option) (serde.Serde[trip], error), schema, usedName, used string) sample {
	python := ask{Kind: kind, Schema: schema, References: map[string]string{usedName: used}, Value: json.RawMessage(tripValue)}
	return sample{name, python, func(c *registry.Client, opts ...registry.Option) (serde.Serde[json.RawMessage], error) {
		s, err := create(c, schema, append(opts, registry.References(registry.Reference{Name: usedName, Schema: used}))...)
		return asJSON[trip]{s, func(v trip) ([]byte, error) { return json.Marshal(v) }, func(text []byte) (v trip, err error) {
			err = json.Unmarshal(text, &v)
			return v, err
		}}, err
	}}
}

func message[T proto.Message](name, value string) sample {
	var zero T
	python := ask{Kind: "PROTOBUF", Schema: string(zero.ProtoReflect().Descriptor().FullName()), Value: json.RawMessage(value)}
	return sample{name, python, func(c *registry.Client, opts ...registry.Option) (serde.Serde[json.RawMessage], error) {
		s, err := registry.Protobuf[T](c, opts...)
		return asJSON[T]{s, func(v T) ([]byte, error) { return protojson.Marshal(v) }, func(text []byte) (T, error) {
			v := zero.ProtoReflect().New().Interface().(T)
			return v, protojson.Unmarshal(text, v)
		}}, err
	}}
}

type asJSON[T any] struct {
	inner     serde.Serde[T]
	marshal   func(T) ([]byte, error)
	unmarshal func([]byte) (T, error)
}

func (s asJSON[T]) Append(c *serde.Context, dst []byte, text json.RawMessage) ([]byte, error) {
	v, err := s.unmarshal(text)
	if err != nil {
		return nil, err
	}
	return s.inner.Append(c, dst, v)
}

func (s asJSON[T]) Decode(c *serde.Context, data []byte) (json.RawMessage, error) {
	v, err := s.inner.Decode(c, data)
	if err != nil {
		return nil, err
	}
	return s.marshal(v)
}
