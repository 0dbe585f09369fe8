"""Lists a collection page by page, decoding only what the caller reads."""

from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec

from podwire.kube.api import Api

_Item = TypeVar("_Item")
_PAGE = 1000


class _ListMeta(msgspec.Struct):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct, Generic[_Item]):
    metadata: _ListMeta
    items: list[_Item] = []


def items(api: Api, path: str, kind: type[_Item], selector: str = "") -> Iterator[_Item]:
    query = {"labelSelector": selector, "limit": str(_PAGE)}
    while True:
        found = api.request("GET", path, query=query)
        page: _Page[_Item] = msgspec.json.decode(found, type=_Page[kind])  # type: ignore[valid-type]
        yield from page.items
        if not page.metadata.next_page:
            return
        query["continue"] = page.metadata.next_page
