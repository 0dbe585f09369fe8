"""Records to and from the wire (Avro single-object encoding) and JSON.

`avro/NAME.avsc` is what is written. Earlier versions stay beside it as `NAME.N.avsc`, so that
old records can always be read.
"""

import functools
import io
from datetime import datetime
from importlib import resources
from typing import Any

import fastavro
import msgspec
import orjson

from podwire.errors import BadInput
from podwire.schemas import status, topics

STATE_FORMAT = 1

_MAGIC = b"\xc3\x01"
_HEADER_SIZE = 10
_NAMESPACE = "dev.podwire"


class Garbage(Exception):
    """The bytes are no record."""


class UnknownSchema(BadInput):
    """The record was written by a newer podwire."""


class Codec:
    def __init__(self, topic: topics.Topic) -> None:
        self._types = {f"{_NAMESPACE}.{record.__name__}": record for record in topic.records}
        self._names = {record: name for name, record in self._types.items()}
        self._only_type = topic.records[0] if len(topic.records) == 1 else None
        self._topic = topic.name
        self._schemas: dict[bytes, Any] = {}
        for file in (resources.files("podwire.schemas") / "avro").iterdir():
            if file.name.partition(".")[0] == topic.schema:
                source = orjson.loads(file.read_bytes())
                header = _MAGIC + _fingerprint(source)
                self._schemas[header] = fastavro.parse_schema(source)
                if file.name == f"{topic.schema}.avsc":
                    self._header, self._schema = header, self._schemas[header]

    def encode(self, record: object) -> bytes:
        fields = _to_builtins(record)
        buffer = io.BytesIO()
        buffer.write(self._header)
        # Naming the branch spares fastavro from validating the record against each one.
        datum = fields if self._only_type else (self._names[type(record)], fields)
        fastavro.schemaless_writer(buffer, self._schema, datum)
        return buffer.getvalue()

    def decode(self, data: bytes) -> Any:
        schema = self._schemas.get(data[:_HEADER_SIZE])
        if schema is None:
            if data.startswith(_MAGIC) and len(data) > _HEADER_SIZE:
                raise UnknownSchema(
                    f"{self._topic} holds a record with the unknown schema "
                    f"{data[2:_HEADER_SIZE].hex()}: a newer podwire wrote it, so upgrade this one"
                )
            raise Garbage("not in Avro single-object encoding")
        buffer = io.BytesIO(data)
        buffer.seek(_HEADER_SIZE)
        try:
            datum: Any = fastavro.schemaless_reader(
                buffer, schema, return_record_name=True, return_record_name_override=True
            )
            if self._only_type:
                return msgspec.convert(datum, self._only_type)
            return msgspec.convert(datum[1], self._types[datum[0]])
        except Exception as error:  # fastavro raises whatever the bad bytes lead it to.
            raise Garbage(f"damaged Avro: {type(error).__name__}: {error}") from error


@functools.cache
def of(topic: topics.Topic) -> Codec:
    return Codec(topic)


def encode_state(entry: object) -> bytes:
    return _state_codec().encode(status.StateEntry(STATE_FORMAT, msgspec.json.encode(entry)))


def decode_state(data: bytes, entry_type: Any) -> Any:
    try:
        entry: status.StateEntry = _state_codec().decode(data)
        if entry.format > STATE_FORMAT:
            raise UnknownSchema(
                f"the stored state has format {entry.format}, and this podwire reads up to "
                f"{STATE_FORMAT}: a newer podwire wrote it, so upgrade this one"
            )
        return msgspec.json.decode(entry.body, type=entry_type)
    except (Garbage, msgspec.DecodeError) as error:
        raise BadInput(
            f"a state topic holds a record that podwire did not write ({error}): "
            "start afresh under another --prefix"
        ) from error


def to_json(key: str, record: object) -> bytes:
    """The line that `replay`, `tail` and `record` print for a record."""
    topic = topics.OF_RECORD[type(record)]
    line = {"topic": topic.name, "key": key, "value": msgspec.to_builtins(record)}
    if topic is topics.POD_EVENTS:
        line["kind"] = type(record).__name__
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def log_record_from_json(kind: object, value: object) -> Any:
    for record in topics.POD_EVENTS.records:
        if record.__name__ == kind:
            return msgspec.convert(value, record)
    raise ValueError(f"{kind!r} is no kind of pod-events record")


@functools.cache
def _state_codec() -> Codec:
    return Codec(topics.state_of("any"))


def _fingerprint(schema: Any) -> bytes:
    canonical = fastavro.schema.to_parsing_canonical_form(schema)
    return bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))


_to_builtins = functools.partial(msgspec.to_builtins, builtin_types=(bytes, datetime))
