"""A scripted schema registry, and encoders that share no code with the product's."""

import io
import json
import re
import subprocess
import sys
import uuid
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import avro.io
import avro.schema
from confluent_kafka.schema_registry.serde import SchemaId

from tests.support.servers import Server, Status


def refused(code, message):
    return Status(int(str(code)[:3]), {"error_code": code, "message": message})


class SchemaRegistry(Server):
    """Answers Confluent's read-only API, with its error codes.

    As there, an Avro schema has no `schemaType`, and a schema that is asked for by ID has no `id`.
    While `down` is set, every request gets that status. With `login`, all others get a 401.
    """

    def __init__(self):
        self.entries, self.down, self.login = [], None, None
        super().__init__(self._answer)

    def register(self, subject, schema, kind="AVRO", references=None):
        """`references` has a subject for each name. Returns the new version's entry."""
        links = [
            {"name": name, "subject": other, "version": self._versions(other)[-1]["version"]}
            for name, other in (references or {}).items()
        ]
        entry = {
            "subject": subject,
            "version": len(self._versions(subject)) + 1,
            "id": len(self.entries) + 1,
            "guid": str(uuid.uuid4()),
            "schema": schema if isinstance(schema, str) else json.dumps(schema),
            **({} if kind == "AVRO" else {"schemaType": kind}),
            **({"references": links} if links else {}),
        }
        self.entries.append(entry)
        return entry

    def _versions(self, subject):
        return [entry for entry in self.entries if entry["subject"] == subject]

    def _answer(self, request):
        if self.down:
            return Status(self.down)
        expected = self.login and f"Basic {b64encode(self.login.encode()).decode()}"
        if expected and request.headers.get("authorization") != expected:
            return refused(401, "Unauthorized")
        if request.method != "GET":
            return refused(405, "HTTP 405 Method Not Allowed")
        match [unquote(part) for part in request.path.partition("?")[0].split("/")[1:]]:
            case ["schemas", "ids" | "guids" as kind, wanted, *rest] if rest in ([], ["versions"]):
                if kind == "ids" and not (wanted.isdigit() and int(wanted) < 2**31):
                    return refused(404, "HTTP 404 Not Found")  # it takes a Java int
                if not (found := [e for e in self.entries if str(e[kind[:-1]]) == wanted]):
                    return refused(40403, f"Schema {wanted} not found")
                if rest:
                    return [{"subject": e["subject"], "version": e["version"]} for e in found]
                return {k: v for k, v in found[0].items() if k not in ("id", "subject", "version")}
            case ["subjects", subject, "versions", version]:
                if not re.fullmatch(r"latest|-1|[1-9]\d*", version):
                    return refused(42202, f"The version {version} is not valid")
                if not (versions := self._versions(subject)):
                    return refused(40401, f"Subject '{subject}' not found.")
                if version in ("latest", "-1"):
                    return versions[-1]
                if int(version) > len(versions):
                    return refused(40402, f"Version {version} not found.")
                return versions[int(version) - 1]
        return refused(404, "HTTP 404 Not Found")


def schema_id(entry, indexes=None):
    """Confluent's own framing: `id_to_bytes()` is a prefix, and `guid_to_bytes()` a header."""
    return SchemaId(entry.get("schemaType", "AVRO"), entry["id"], entry["guid"], indexes)


def unframed(data, kind="AVRO"):
    """The schema's ID, a Protobuf message's indexes, and the rest, as Confluent's client sees them."""
    rest = (found := SchemaId(kind)).from_bytes(io.BytesIO(data))
    return found.id, found.message_indexes, rest.read()


def to_avro(schema, value):
    writer = avro.io.DatumWriter(avro.schema.parse(json.dumps(schema)))
    writer.write(value, avro.io.BinaryEncoder(data := io.BytesIO()))
    return data.getvalue()


def from_avro(schema, data):
    reader = avro.io.DatumReader(avro.schema.parse(json.dumps(schema)))
    return reader.read(avro.io.BinaryDecoder(io.BytesIO(data)))


def protoc(action, message, data, main, **others):
    """Has protoc itself `encode` a message's text format, or `decode` its bytes to that."""
    import google.type.date_pb2 as common

    with TemporaryDirectory() as folder:
        for name, text in (others | {"main": main}).items():
            Path(folder, f"{name}.proto").write_text(text)
        includes = ["-I.", f"-I{Path(common.__file__).parents[2]}"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *includes, f"--{action}={message}"]
        given = data.encode() if isinstance(data, str) else data
        done = subprocess.run(
            [*command, "main.proto"], cwd=folder, input=given, capture_output=True
        )
    assert done.returncode == 0, done.stderr
    return done.stdout if action == "encode" else " ".join(done.stdout.decode().split())
