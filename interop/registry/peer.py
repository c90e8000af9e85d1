"""Writes and reads records with Confluent's Python client. See peer.go for what it is asked."""

import base64
import importlib
import io
import json
import pathlib
import sys
import tempfile
import traceback

import confluent_kafka
from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry import avro, json_schema, protobuf
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format, symbol_database

import prototext
import standin

PROTOS = pathlib.Path(__file__).parent / "trippb"


def load_messages():
    with tempfile.TemporaryDirectory() as folder:
        prototext.run_protoc(PROTOS, f"--python_out={folder}", "place.proto", "trip.proto")
        sys.path.append(folder)
        importlib.import_module("trip_pb2")


def with_references(client, ask):
    """Registers what the schema uses, as Python leaves that to its user."""
    references = []
    for name, text in (ask["References"] or {}).items():
        subject = ask["Context"] + name
        client.register_schema(subject, sr.Schema(text, ask["Kind"]), ask["Normalize"])
        references.append(sr.SchemaReference(name, name, client.get_latest_version(subject).version))
    return sr.Schema(ask["Schema"], ask["Kind"], references)


def message_at(client, subject, data):
    """Names the message that a record's indexes point at. The client itself does not check that."""
    schema_id = SchemaId("PROTOBUF")
    schema_id.from_bytes(io.BytesIO(data))
    file = prototext.decode(client.get_schema(schema_id.id, subject, "serialized").schema_str)
    name, messages = file.package, file.message_type
    for index in schema_id.message_indexes:
        name, messages = f"{name}.{messages[index].name}", messages[index].nested_type
    return name


def serve(client, ask):
    kind, subject = ask["Kind"], ask["Context"] + ask["Topic"] + "-key"
    if ask["Do"] == "register":
        source = ask | {"Schema": (PROTOS / "trip.proto").read_text(), "References": {"place.proto": (PROTOS / "place.proto").read_text()}}
        return {"ID": client.register_schema(subject, with_references(client, source), ask["Normalize"])}

    context = SerializationContext(ask["Topic"], MessageField.KEY, [])
    conf = {"subject.name.strategy": lambda *_: subject}
    message = symbol_database.Default().GetSymbol(ask["Schema"]) if kind == "PROTOBUF" else None
    if ask["Do"] == "read":
        data = base64.b64decode(ask["Data"])
        if kind == "AVRO":
            return {"Value": avro.AvroDeserializer(client, conf=conf)(data, context)}
        if kind == "JSON":
            return {"Value": json_schema.JSONDeserializer(None, schema_registry_client=client, conf=conf)(data, context)}
        if (found := message_at(client, subject, data)) != ask["Schema"]:
            raise ValueError(f"the indexes are those of {found}")
        return {"Value": json_format.MessageToDict(protobuf.ProtobufDeserializer(message, conf, client)(data, context))}

    conf["normalize.schemas"] = ask["Normalize"]
    if ask["InHeader"]:
        conf["schema.id.serializer"] = sr.header_schema_id_serializer
    if kind == "AVRO":
        data = avro.AvroSerializer(client, with_references(client, ask), conf=conf)(ask["Value"], context)
    elif kind == "JSON":
        data = json_schema.JSONSerializer(with_references(client, ask), client, conf=conf)(ask["Value"], context)
    else:
        if ask["Context"]:  # It would register imports in the default context, and name them without one.
            imported = importlib.import_module("place_pb2").DESCRIPTOR.serialized_pb
            client.register_schema(ask["Context"] + "place.proto", sr.Schema(base64.b64encode(imported).decode(), kind))
        data = protobuf.ProtobufSerializer(message, client, conf)(json_format.ParseDict(ask["Value"], message()), context)
    headers = [{"Key": key, "Value": base64.b64encode(value).decode()} for key, value in context.headers]
    return {"Data": base64.b64encode(data).decode(), "Headers": headers}


def main():
    load_messages()
    print(json.dumps({"URL": standin.start(), "Version": confluent_kafka.version()}), flush=True)
    for line in sys.stdin:
        ask = json.loads(line)
        try:
            with sr.SchemaRegistryClient({"url": ask["URL"]}) as client:
                answer = serve(client, ask)
        except Exception:
            answer = {"Error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)


main()
