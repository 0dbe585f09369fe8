"""Finds and merges kubeconfig files as kubectl does, however they were saved."""

import os
from pathlib import Path
from typing import Any

import yaml

from podwire import files
from podwire.errors import BadInput

_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def find(explicit: str) -> list[Path]:
    if explicit:
        return [Path(explicit).expanduser()]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (Path(name).expanduser() for name in listed.split(os.pathsep) if name)
    return [path for path in paths if path.exists()]


def merge(paths: list[Path]) -> dict[str, Any]:
    """The first file to give a name, or the current context, wins."""
    named: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    current = None
    for path in paths:
        try:
            config = yaml.safe_load(files.read_text(str(path))) or {}
            current = current or config.get("current-context")
            for section, body in _SECTIONS.items():
                for entry in config.get(section) or []:
                    entry[body] = _with_absolute_paths(entry.get(body) or {}, path.parent)
                    named[section].setdefault(entry["name"], entry)
        except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            # The parser's own message would quote the line, which may hold a token.
            mark = getattr(error, "problem_mark", None)
            place = f" (line {mark.line + 1})" if mark else ""
            raise BadInput(f"{path} is not a valid kubeconfig{place}") from error
    merged = {section: list(entries.values()) for section, entries in named.items()}
    return {"current-context": current, **merged}


def _with_absolute_paths(body: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in _PATH_KEYS:
        if body.get(key):
            body[key] = str(folder.absolute() / body[key])
    if os.sep in (body.get("exec") or {}).get("command", ""):
        body["exec"]["command"] = str(folder.absolute() / body["exec"]["command"])
    return body
