"""Lists the fields of the Kubernetes objects that a PodRun holds, from the official client."""

import json
from collections.abc import Iterator

from kubernetes import client

_ROOTS = ("V1PodTemplateSpec", "V1ServiceSpec", "V1IngressSpec")
_PLAIN = {"str": "str", "int": "int", "float": "float", "bool": "bool"}
# The client calls these text, but a number is a quantity too.
_QUANTITIES = {
    ("V1ResourceRequirements", "requests"): "quantities",
    ("V1ResourceRequirements", "limits"): "quantities",
    ("V1PodSpec", "overhead"): "quantities",
    ("V1VolumeResourceRequirements", "requests"): "{any",
    ("V1VolumeResourceRequirements", "limits"): "{any",
    ("V1EmptyDirVolumeSource", "sizeLimit"): "any",
    ("V1ResourceFieldSelector", "divisor"): "any",
}


def files() -> Iterator[tuple[str, str]]:
    table: dict[str, dict[str, str]] = {}
    for root in _ROOTS:
        _kind(root, table)
    lines = [f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in sorted(table.items())]
    yield "schemas/kubernetes_fields.json", "{\n" + ",\n".join(lines) + "\n}\n"


def _kind(written: str, table: dict[str, dict[str, str]]) -> str:
    if written.startswith("List["):
        return "[" + _kind(written.removeprefix("List[")[:-1], table)
    if written.startswith("Dict["):
        return "{" + _kind(written.removeprefix("Dict[str, ")[:-1], table)
    if "V1" not in written:
        return _PLAIN.get(written, "any")
    name, model = written.partition("V1")[2], getattr(client, written)
    if name not in table:
        fields = table[name] = {}
        for attribute, key in model.attribute_map.items():
            fields[key] = _QUANTITIES.get((written, key)) or _kind(
                model.openapi_types[attribute], table
            )
    return name
