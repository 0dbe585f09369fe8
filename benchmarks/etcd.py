"""Writes to the API server's etcd. Over gRPC, since its JSON gateway costs three times the CPU."""

import base64
from collections.abc import Iterable

import grpc
import urllib3


class Etcd:
    def __init__(self, url: str) -> None:
        self._url = url
        options = [("grpc.enable_http_proxy", 0)]
        self._channel = grpc.insecure_channel(url.removeprefix("http://"), options)
        self._transact = self._channel.unary_unary("/etcdserverpb.KV/Txn")

    def write(self, entries: Iterable[tuple[bytes, bytes | None]]) -> None:
        """In one revision. No value deletes the key."""
        self._transact(b"".join(_field(2, _operation(*entry)) for entry in entries))

    def read(self, key: bytes, revision: str) -> bytes:
        query = {"key": base64.b64encode(key).decode(), "revision": revision}
        found = urllib3.request("POST", f"{self._url}/v3/kv/range", json=query).json()
        return base64.b64decode(found["kvs"][0]["value"])


def _operation(key: bytes, value: bytes | None) -> bytes:
    """A RequestOp of etcd's rpc.proto: a DeleteRangeRequest or a PutRequest."""
    if value is None:
        return _field(3, _field(1, key))
    return _field(2, _field(1, key) + _field(2, value))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field of protobuf, the only kind that these messages need."""
    head, size = bytearray([number << 3 | 2]), len(content)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + content
