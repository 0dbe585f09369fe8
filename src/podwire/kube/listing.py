"""Lists a collection page by page, decoding only what the caller reads."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from podwire.errors import Unreachable
from podwire.kube import objects
from podwire.kube.api import Api, Headers

_Item = TypeVar("_Item")
_PAGE = 1000


def items(
    api: Api,
    path: str,
    kind: type[_Item],
    query: Mapping[str, str] | None = None,
    headers: Headers | None = None,
) -> Iterator[_Item]:
    """A page is asked for only when the one before it is used up."""
    asked = {**(query or {}), "limit": str(_PAGE)}
    while True:
        found = api.request("GET", path, query=asked, headers=headers)
        try:
            page = objects.decode(found, objects.Page[kind])  # type: ignore[valid-type]
        except ValueError as error:
            raise Unreachable(f"the list at {path} is not readable; try again") from error
        yield from page.items or ()
        if not page.metadata.next_page:
            return
        asked = asked | {"continue": page.metadata.next_page}
