"""The names in `podwire.client`: classes, their fields, and their methods' signatures."""

import inspect
import re
import typing
from collections.abc import Iterator
from typing import Any

import msgspec

from podwire import client
from scripts.surface.facts import Entry

_PROTOCOLS = ("iter", "next", "enter", "exit", "aiter", "anext", "aenter", "aexit")
# Only `subscribe` makes a subscription.
_CONSTRUCTED = (client.Client, client.AsyncClient)


def entries() -> Iterator[Entry]:
    for name in client.__all__:
        kind = getattr(client, name)
        bases = [base.__name__ for base in kind.__mro__ if base.__name__ in client.__all__]
        yield name, {"has": bases}
        if issubclass(kind, msgspec.Struct):
            yield from _attributes(name, msgspec.inspect.type_info(kind))
        for method, function in methods(kind):
            yield from of_function(f"{name}.{method}", function)
        for protocol in (f"__{word}__" for word in _PROTOCOLS):
            if protocol in vars(kind):
                yield f"{name}.{protocol}", {}


def methods(kind: type) -> Iterator[tuple[str, Any]]:
    for name, function in vars(kind).items():
        is_public = not name.startswith("_") or (name == "__init__" and kind in _CONSTRUCTED)
        if is_public and inspect.isfunction(function):
            yield name, function


def of_function(name: str, function: Any) -> Iterator[Entry]:
    returns = spelled(inspect.signature(function).return_annotation)
    yield name, {"returns": returns, "async": inspect.iscoroutinefunction(function)}
    for position, parameter in enumerate(_parameters(function)):
        if parameter.kind is parameter.VAR_KEYWORD:
            for keyword, kind in keywords(parameter).items():
                yield f"{name}({keyword})", {"type": spelled(kind)}
            continue
        facts: dict[str, Any] = {"type": spelled(parameter.annotation)}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts["position"] = position
        if parameter.default is parameter.empty:
            facts["required_by"] = name
        else:
            facts["default"] = repr(parameter.default)
        yield f"{name}({parameter.name})", facts


def signature(function: Any) -> str:
    bare = [each.replace(annotation=each.empty) for each in _parameters(function)]
    return str(inspect.Signature(bare))


def keywords(parameter: inspect.Parameter) -> dict[str, Any]:
    return typing.get_type_hints(typing.get_args(parameter.annotation)[0])


def spelled(annotation: Any) -> str:
    """Without module names, and the same on every version of Python."""
    text = re.sub(r"~|\b(?:\w+\.)+", "", inspect.formatannotation(annotation))
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text)


def _parameters(function: Any) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def _attributes(name: str, info: Any) -> Iterator[Entry]:
    """Their types are guarded with the schemas and the CRD."""
    for field in getattr(info, "fields", ()):
        yield f"{name}.{field.name}", {}
        yield from _attributes(f"{name}.{field.name}", field.type)
    for inner in (*getattr(info, "types", ()), getattr(info, "item_type", None)):
        if inner:
            yield from _attributes(name, inner)
