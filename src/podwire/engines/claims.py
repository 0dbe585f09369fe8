"""Finds the profile that claims an object, and reads its run, stage, attempt and owner."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podwire.kube import objects
from podwire.schemas import log
from podwire.settings.profile import OwnerKind, Profile, Source, Sources, each

BARE_PODS = "pod"

_MAX_NAME = 512
_MAX_DIGITS = 9


class NamedOwner(NamedTuple):
    kind: OwnerKind
    namespace: str
    name: str
    uid: str

    @property
    def id(self) -> str:
        return f"{self.kind.kind}/{self.name}"


class Claim(NamedTuple):
    profile: Profile
    namespace: str
    run: str

    def key(self, cluster: str) -> str:
        return f"{cluster}/{self.namespace}/{self.profile.engine or self.profile.name}/{self.run}"


class Claims:
    def __init__(self, profiles: Sequence[Profile]) -> None:
        self.by_name = {profile.name: profile for profile in profiles}
        self._engines = [profile for profile in profiles if profile.name != BARE_PODS]

    def owner_kinds(self) -> list[OwnerKind]:
        """One for each resource to watch."""
        kinds = (kind for profile in self._engines for kind in profile.owners)
        return list({(kind.group, kind.plural): kind for kind in kinds}.values())

    def of_pod(self, meta: objects.Meta) -> Claim | None:
        for profile in self._engines:
            if profile.selector.matches(meta.labels):
                owner = named_owner(profile, meta)
                if run := text(profile.run, meta, owner):
                    return Claim(profile, owner.namespace if owner else meta.namespace, run)
        return None

    def of_bare_pod(self, meta: objects.Meta) -> Claim:
        return Claim(self.by_name[BARE_PODS], meta.namespace, meta.name or meta.uid)

    def of_owner(self, watched: OwnerKind, owner: objects.Owner) -> tuple[Claim, OwnerKind] | None:
        meta = owner.metadata
        for profile, kind in self._owning(watched):
            if kind.template:
                claim = self.of_pod(_as_its_pods_look(owner, kind))
                if claim and claim.profile is profile:
                    return claim, kind
            elif kind.selector.matches(meta.labels) and (run := text(kind.run, meta)):
                return Claim(profile, meta.namespace, run), kind
        return None

    def _owning(self, watched: OwnerKind) -> Iterator[tuple[Profile, OwnerKind]]:
        for profile in self._engines:
            for kind in profile.owners:
                if (kind.group, kind.kind) == (watched.group, watched.kind):
                    yield profile, kind


def named_owner(profile: Profile, meta: objects.Meta) -> NamedOwner | None:
    """The pod's direct owner: the first of the profile's that it names."""
    for kind in profile.owners:
        if owner := named_owner_of_kind(kind, meta):
            return owner
    return None


def named_owner_of_kind(kind: OwnerKind, meta: objects.Meta) -> NamedOwner | None:
    if kind.scope == "outputs":
        return None
    for reference in meta.owner_references:
        same_group = reference.api_version.rpartition("/")[0] == kind.group
        same_kind = reference.kind.lower() == kind.kind.lower()  # Flyte writes it in lower case.
        if same_kind and reference.name and (same_group or not reference.api_version):
            return NamedOwner(kind, meta.namespace, reference.name, reference.uid)
    if kind.name and (name := text(kind.name, meta)):
        # A pod that should say where its owner is, and does not, names no owner.
        namespace = text(kind.namespace, meta) if kind.namespace else meta.namespace
        if namespace and "/" not in namespace + name:
            return NamedOwner(kind, namespace, name, "")
    return None


def outputs_holder(profile: Profile, meta: objects.Meta) -> str:
    for kind in profile.owners:
        if kind.scope == "outputs" and (name := text(kind.name, meta)):
            return f"{kind.kind}/{name}"
    return ""


def text(sources: Sources, meta: objects.Meta, owner: NamedOwner | None = None) -> str:
    for source in each(sources):
        if value := _read(source, meta, owner):
            return value[:_MAX_NAME]
    return ""


def attempt(profile: Profile, pod: objects.Pod, owner: NamedOwner | None) -> int:
    for source, number in _numbers(profile.attempt, pod, owner):
        return max(number + 1 - source.first, 0)
    return 0


def index(profile: Profile, pod: objects.Pod, owner: NamedOwner | None) -> int:
    for _, number in _numbers(profile.index, pod, owner):
        return number
    return log.NO_INDEX


def _numbers(
    sources: Sources, pod: objects.Pod, owner: NamedOwner | None
) -> Iterator[tuple[Source, int]]:
    for source in each(sources):
        value = _env(source.env, pod) if source.env else _read(source, pod.metadata, owner)
        if value.isascii() and value.isdigit() and len(value) <= _MAX_DIGITS:
            yield source, int(value)


def _read(source: Source, meta: objects.Meta, owner: NamedOwner | None) -> str:
    if source.label:
        value = meta.labels.get(source.label, "")
    elif source.annotation:
        value = meta.annotations.get(source.annotation, "")
    elif source.field:
        value = meta.name if source.field == "name" else owner.name if owner else ""
    elif source.join:
        parts = [_read(part, meta, owner) for part in source.join]
        value = "/".join(parts) if all(parts) else ""
    else:
        value = source.value
    if source.after and value:
        value = _after(value, _read(source.after, meta, owner))
    if source.pattern and value:
        return source.pattern.extract(value) or ""
    return value


def _after(value: str, marker: str) -> str:
    if not marker:
        return ""
    if value.startswith(marker) and value[len(marker) :][:1] in ("[", ".", "(", ""):
        return value[len(marker) :]
    _, found, rest = value.rpartition(marker)
    return rest if found else ""


def _env(name: str, pod: objects.Pod) -> str:
    for container in pod.spec.containers:
        if name.encode() in bytes(container.env):
            for variable in objects.env_of(container):
                if variable.name == name:
                    return variable.value
    return ""


def _as_its_pods_look(owner: objects.Owner, kind: OwnerKind) -> objects.Meta:
    template = owner.at(kind.template)
    meta = objects.from_plain(template if isinstance(template, dict) else {}, objects.Meta)
    meta.namespace = owner.metadata.namespace
    meta.owner_references = [
        objects.OwnerReference(kind.api_version, kind.kind, owner.metadata.name)
    ]
    return meta
