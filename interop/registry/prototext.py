"""Protobuf schemas as Confluent's registry spells and compares them.

It keeps the text that it is given, and makes text of a descriptor: names absolute, a message for each
map, and any JSON name that is set. Two schemas are the same if those texts are. Normalising resolves
names, folds maps, and sorts imports, options and fields. This covers what trippb uses.
"""

import base64
import binascii
import pathlib
import re
import tempfile
from importlib import resources

from google.protobuf import descriptor_pb2 as pb
from grpc_tools import protoc

WELL_KNOWN = str(resources.files("grpc_tools") / "_proto")
Field = pb.FieldDescriptorProto


def run_protoc(folder, *args):
    if protoc.main(["protoc", f"-I{folder}", f"-I{WELL_KNOWN}", *args]) != 0:
        raise ValueError("protoc refuses the schema")


def decode(schema):
    """Returns None for source text."""
    try:
        return pb.FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    except binascii.Error:
        return None


def compile_text(text, imports):
    """imports has a descriptor for each path."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for path, file in imports.items():
            (folder / path).write_text(spell(file, normal=True))
        (folder / "schema").write_text(text)
        run_protoc(folder, f"-o{folder}/out", "schema")
        file = pb.FileDescriptorSet.FromString((folder / "out").read_bytes()).file[0]
    tidy(file.message_type, stated=re.findall(r'json_name\s*=\s*"(\w+)"', text))
    return file


def tidy(messages, stated):
    """Undoes protoc's JSON names, and puts the entry types of maps last, as the registry does."""
    for message in messages:
        message.nested_type.sort(key=lambda nested: nested.options.map_entry)
        for field in message.field:
            if field.json_name not in stated:
                field.ClearField("json_name")
        tidy(message.nested_type, stated)


def tokens(text):
    return re.findall(r'"[^"]*"|[\w.]+|\S', re.sub(r"(?m)^\s*//.*", "", text))


def spell(file, normal):
    order = sorted if normal else list
    lines = [f'syntax = "{file.syntax}";', f"package {file.package};"]
    lines += order(f'import "{path}";' for path in file.dependency)
    lines += order(f'option {option.name} = "{value}";' for option, value in file.options.ListFields())
    return "\n".join(lines + spell_types(file.message_type, file.enum_type, normal))


def spell_types(messages, enums, normal):
    lines = []
    for message in messages:
        if not (normal and message.options.map_entry):
            lines += [f"message {message.name} {{", *spell_body(message, normal), "}"]
    for enum in enums:
        lines += [f"enum {enum.name} {{", *(f"{value.name} = {value.number};" for value in enum.value), "}"]
    return lines


def spell_body(message, normal):
    maps = {nested.name: nested.field for nested in message.nested_type if normal and nested.options.map_entry}
    plain, oneofs = [], {}
    for field in sorted(message.field, key=lambda f: f.number) if normal else message.field:
        label = "optional " if field.proto3_optional else "repeated " if field.label == Field.LABEL_REPEATED else ""
        kind = label + type_of(field)
        if entry := maps.get(field.type_name.rpartition(".")[2]):
            kind = f"map<{type_of(entry[0])}, {type_of(entry[1])}>"
        json_name = f' [json_name = "{field.json_name}"]' if field.HasField("json_name") else ""
        in_oneof = field.HasField("oneof_index") and not field.proto3_optional
        group = oneofs.setdefault(message.oneof_decl[field.oneof_index].name, []) if in_oneof else plain
        group.append(f"{kind} {field.name} = {field.number}{json_name};")
    lines = ["option map_entry = true;"] * message.options.map_entry + plain
    for name, fields in oneofs.items():
        lines += [f"oneof {name} {{", *fields, "}"]
    return lines + spell_types(message.nested_type, message.enum_type, normal)


def type_of(field):
    return field.type_name or Field.Type.Name(field.type).removeprefix("TYPE_").lower()
