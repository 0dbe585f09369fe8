"""Redacts an object's messages and outputs in place, before the log or a recording takes any.

A message may quote the object's own env values and arguments, so those are looked for exactly.
Most objects have no message, and then this costs almost nothing.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from podwire.kube import objects
from podwire.kube.redaction import MARK, Redactor
from podwire.settings.model import Settings
from podwire.settings.profile import OwnerKind

# Shorter values, such as `true` or `info`, turn up in messages by chance.
_SHORTEST = 8
_SHORTEST_SECRET = 4
_MAX_VALUES = 5000
_SECRET_NAME = re.compile(
    r"(?i)(password|passwd|pass|secret|token|credentials?|(api|access|private|secret)[_-]?key)$"
)
_OUTPUTS = "podwire.dev/outputs"
# The kubelet builds these messages from containers' names alone.
_NAMES_ONLY = frozenset({"Initialized", "ContainersReady", "Ready"})


class _Values(NamedTuple):
    every: list[str]
    secret: list[str]  # Those whose name says so.


_NONE = _Values([], [])


class Scrubber:
    def __init__(self, settings: Settings) -> None:
        self._redactor = Redactor(settings.security.redact)
        self._annotations = {_OUTPUTS, *(p.outputs_annotation for p in settings.engines)} - {""}
        # A pod repeats its messages and outputs in every later change.
        self._cleaned = functools.lru_cache(maxsize=256)(self._clean)

    def pod(self, pod: objects.Pod) -> None:
        status, annotations = pod.status, pod.metadata.annotations
        speakers: list[Any] = [status] if status.message else []
        for condition in status.conditions:
            if condition.message and condition.type not in _NAMES_ONLY:
                speakers.append(condition)
        for container in status.container_statuses + status.init_container_statuses:
            for state in (container.state, container.last_state):
                if state and (detail := state.terminated or state.waiting) and detail.message:
                    speakers.append(detail)
        has_outputs = annotations and not self._annotations.isdisjoint(annotations)
        if not speakers and not has_outputs:
            return
        values = _of_pod(pod)
        for speaker in speakers:
            speaker.message = self._text(speaker.message, values)
        for name in self._annotations.intersection(annotations):
            annotations[name] = self._text(annotations[name], values)

    def owner(self, owner: objects.Owner, kind: OwnerKind) -> None:
        parent, _, field = kind.message.rpartition(".")
        speakers = [(owner.at(parent), field)] if parent else []
        for path in ("status.conditions", "status.admissionChecks"):
            if isinstance(entries := owner.at(path), list):
                speakers += [(entry, "message") for entry in entries]
        values = None
        for speaker, field in speakers:
            if isinstance(speaker, dict) and isinstance(text := speaker.get(field), str) and text:
                values = values or _values(_settings_in(owner.spec), _public(owner.metadata))
                speaker[field] = self._redactor.message(text, values.every)
        if kind.outputs:
            self._outputs_of(owner, kind.outputs)

    def warning(self, message: str) -> str:
        return self._redactor.message(message)

    def _outputs_of(self, owner: objects.Owner, path: str) -> None:
        try:
            cleaned = self._redactor.values(owner.at(path))
        except RecursionError:
            cleaned = None
        parent, _, field = path.rpartition(".")
        if not parent:
            setattr(owner, field, cleaned)
        elif isinstance(holder := owner.at(parent), dict):
            holder[field] = cleaned

    def _text(self, text: str, values: _Values) -> str:
        found = tuple(value for value in values.every if value in text)
        return self._cleaned(text, found, tuple(values.secret))

    def _clean(self, text: str, found: tuple[str, ...], secret: tuple[str, ...]) -> str:
        return self._redactor.outputs(text, secret) or self._redactor.message(text, found)


def _of_pod(pod: objects.Pod) -> _Values:
    containers = pod.spec.init_containers + pod.spec.containers
    parts = []
    for container in containers:
        for field in ("env", "command", "args"):
            with contextlib.suppress(ValueError):
                parts.append({field: objects.loads(bytes(getattr(container, field)))})
    names = [f"{container.name} {container.image}" for container in containers]
    return _values(_settings_in(parts), " ".join([_public(pod.metadata), *names]))


def _public(meta: objects.Meta) -> str:
    return " ".join((meta.name, meta.namespace, *meta.labels.values()))


def _settings_in(spec: Any) -> Iterator[tuple[str, str]]:
    """Each env value and argument at any depth, with its name if it has one."""
    pending = [spec]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            for field, value in part.items():
                if field in ("env", "command", "args") and isinstance(value, list):
                    yield from _variables(value) if field == "env" else _words(field, value)
                elif isinstance(value, dict | list):
                    pending.append(value)


def _variables(env: list[Any]) -> Iterator[tuple[str, str]]:
    for variable in env:
        if isinstance(variable, dict) and isinstance(variable.get("value"), str):
            yield str(variable.get("name")), variable["value"]


def _words(field: str, listed: list[Any]) -> Iterator[tuple[str, str]]:
    words = [word for word in listed if isinstance(word, str)]
    if field == "command" and words:  # The program's name is no argument, and explains much.
        words[0] = words[0].partition(" ")[2]
    for before, word in zip(["", *words], words, strict=False):
        name, is_joined, value = word.partition("=")
        if is_joined and " " not in name:
            yield name, value
        if not word.startswith("--"):
            yield before if before.startswith("-") else "", word


def _values(named: Iterator[tuple[str, str]], public: str) -> _Values:
    """`public` is what the log holds anyway, such as the pod's name and its images."""
    every: dict[str, None] = {}
    secret: dict[str, None] = {}
    for name, value in named:
        is_secret = _SECRET_NAME.search(name[-20:]) is not None
        shortest = _SHORTEST_SECRET if is_secret else _SHORTEST
        if len(value) < shortest or len(every) > _MAX_VALUES:
            continue
        # A log's tail may hold only some lines of it, and Go and JSON quote it with escapes.
        lines = [line for line in value.splitlines() if len(line) >= 2 * _SHORTEST]
        for form in (value.strip(), orjson.dumps(value).decode()[1:-1], *lines):
            if len(form) >= shortest and form not in public and form not in MARK:
                every[form] = None
                if is_secret and form not in ("true", "false"):
                    secret[form] = None
    return _Values(list(every), list(secret)) if every else _NONE
