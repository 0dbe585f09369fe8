"""What a pod may claim beyond its own namespace, and what must not leave the cluster."""

from podwire.settings.profile import Name
from podwire.settings.values import Pattern, Section


class NamespacePair(Section, frozen=True):
    """Globs: pods in the one may belong to owners in the other."""

    pods: str
    owners: str


class SecuritySettings(Section, frozen=True):
    # Unset, it allows no pair in a cluster, and every pair in a replayed file.
    namespace_pairs: list[NamespacePair] | None = None
    owner_clusters: list[Name] = []
    redact: list[Pattern] = []
