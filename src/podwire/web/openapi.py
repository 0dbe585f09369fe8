"""The OpenAPI document, from the same types that check requests and write answers."""

from importlib import metadata
from typing import Any

import msgspec

from podwire.web import shapes
from podwire.web.api import Operation


def document(operations: list[Operation]) -> dict[str, Any]:
    (problem, *answers), schemas = msgspec.json.schema_components(
        [shapes.Problem, *(operation.answer for operation in operations)],
        ref_template="#/components/schemas/{name}",
    )
    paths = {
        operation.path: {
            "get": {
                "operationId": operation.name,
                "summary": operation.summary,
                "parameters": _parameters(operation.query),
                "responses": {
                    "200": _response("The answer.", answer),
                    "default": _response("What is wrong.", problem),
                },
            }
        }
        for operation, answer in zip(operations, answers, strict=True)
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "podwire", "version": metadata.version("podwire")},
        "servers": [{"url": "."}],
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(query: type) -> list[dict[str, Any]]:
    fields = msgspec.json.schema(query)["$defs"][query.__name__]
    return [
        {"name": name, "in": "query", "required": name in fields["required"], "schema": schema}
        for name, schema in fields["properties"].items()
    ]


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
