"""A stand-in for Confluent's Schema Registry, which gives equal ids only where that does.

A schema is its type, its parsed text and its references. Each context numbers its own from 1. The
first segment of a path picks a registry, which starts empty.
"""

import base64
import collections
import dataclasses
import hashlib
import http.server
import json
import threading
import urllib.parse
import uuid

import prototext

AVRO_ATTRIBUTES = ("type", "name", "namespace", "doc", "fields", "symbols", "items", "values", "size", "default", "aliases")


class Missing(Exception):
    """Its argument is the registry's error code."""


def tidy_avro(node):
    """Java's Avro prints the standard attributes in its own order, and others as they came."""
    if isinstance(node, list):
        return [tidy_avro(item) for item in node]
    if not isinstance(node, dict):
        return node
    if list(node) == ["type"]:
        return tidy_avro(node["type"])
    ordered = {name: node[name] for name in AVRO_ATTRIBUTES if name in node} | node
    return {name: tidy_avro(value) if name in ("type", "fields", "items", "values") else value for name, value in ordered.items()}


def context_of(subject):
    return subject[: subject.index(":", 2) + 1] if subject.startswith(":.") else ""


@dataclasses.dataclass
class Schema:
    kind: str
    text: str
    references: list
    guid: str
    descriptor: object = None  # of a Protobuf schema
    imports: dict = None


class Registry:
    def __init__(self):
        self.contexts = collections.defaultdict(list)  # schemas by id - 1
        self.subjects = {}  # ids by version - 1

    def parse(self, subject, body, normal):
        kind, text, references = body.get("schemaType") or "AVRO", body["schema"], body.get("references") or []
        used = {r["name"]: self.version(r["subject"] if context_of(r["subject"]) else context_of(subject) + r["subject"], r["version"])[0]
                for r in references}
        if normal:
            references = sorted(references, key=lambda r: r["name"])
        descriptor, imports = None, {}
        if kind == "PROTOBUF":
            for name, schema in used.items():
                imports |= schema.imports | {name: schema.descriptor}
            if descriptor := prototext.decode(text):
                text = prototext.spell(descriptor, normal=False)
            else:
                descriptor = prototext.compile_text(text, imports)
            if normal:
                text = prototext.spell(descriptor, normal=True)
                descriptor = prototext.compile_text(text, imports)
            identity = prototext.tokens(text)
        else:
            tree = json.loads(text)
            identity = text = json.dumps(tidy_avro(tree) if kind == "AVRO" else tree, sort_keys=normal, separators=(",", ":"))
        digest = hashlib.md5(json.dumps([kind, identity, references], sort_keys=True).encode()).digest()
        return Schema(kind, text, references, str(uuid.UUID(bytes=digest)), descriptor, imports)

    def post(self, subject, schema, register):
        schemas = self.contexts[context_of(subject)]
        guids = [known.guid for known in schemas] + [schema.guid]
        number = guids.index(schema.guid) + 1
        if register:
            if number > len(schemas):
                schemas.append(schema)
            if number not in self.subjects.setdefault(subject, []):
                self.subjects[subject].append(number)
        if number not in self.ids(subject):
            raise Missing(40403)
        return self.version(subject, self.ids(subject).index(number) + 1)

    def ids(self, subject):
        if subject not in self.subjects:
            raise Missing(40401)
        return self.subjects[subject]

    def version(self, subject, version):
        ids = self.ids(subject)
        version = len(ids) if version == "latest" else int(version)
        if not 0 < version <= len(ids):
            raise Missing(40402)
        return self.contexts[context_of(subject)][ids[version - 1] - 1], {"subject": subject, "version": version, "id": ids[version - 1]}

    def find(self, path, query, body):
        match path:
            case ["subjects", subject, *rest] if body:
                return self.post(subject, self.parse(subject, body, query.get("normalize", "").lower() == "true"), register=bool(rest))
            case ["subjects", subject, "versions", version]:
                return self.version(subject, version)
            case ["schemas", "ids", number]:
                schemas = self.contexts[context_of(query.get("subject", ""))]
                if 0 < int(number) <= len(schemas):
                    return schemas[int(number) - 1], {}
            case ["schemas", "guids", guid]:
                for schemas in self.contexts.values():
                    for schema in schemas:
                        if schema.guid == guid:
                            return schema, {}
        raise Missing(40403)


class Handler(http.server.BaseHTTPRequestHandler):
    registries = collections.defaultdict(Registry)

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        name, *path = map(urllib.parse.unquote, url.path.strip("/").split("/"))
        query = dict(urllib.parse.parse_qsl(url.query))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            schema, place = self.registries[name].find(path, query, body)
            text = schema.text
            if query.get("format") == "serialized" and schema.descriptor:
                text = base64.b64encode(schema.descriptor.SerializeToString()).decode()
            status, answer = 200, place | {"schemaType": schema.kind, "schema": text, "references": schema.references, "guid": schema.guid}
        except Missing as missing:
            status, answer = 404, {"error_code": missing.args[0], "message": "not found"}
        except ValueError as error:
            status, answer = 422, {"error_code": 42201, "message": str(error)}
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def start():
    """Serves on loopback until the process ends, and returns the URL."""
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
