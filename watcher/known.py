"""What the watcher has published, stored in the same transactions as the records themselves."""

import sys
from collections.abc import Mapping

import msgspec

from podwire.tables import Store, Table
from podwire.watcher.witness import Witness


class KnownPod(msgspec.Struct, gc=False, omit_defaults=True):
    key: str
    profile: str
    namespace: str
    name: str
    digest: int = 0
    ending: bool = False
    warnings: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.profile, self.namespace = sys.intern(self.profile), sys.intern(self.namespace)


class KnownOwner(msgspec.Struct, gc=False, omit_defaults=True):
    key: str
    profile: str
    uid: str
    resource_version: str = ""
    digest: int = 0
    stopping: bool = False


class UnreadOwner(msgspec.Struct, gc=False, omit_defaults=True):
    """A pod of this run names it, and no read has yet told whether it exists."""

    key: str
    profile: str
    uid: str = ""


class Checkpoint(msgspec.Struct):
    """Where one watch stands. With no resourceVersion, its list was not finished."""

    resource_version: str
    time: int  # Up to which the watch is known to have given everything.
    scope: str
    cluster_uid: str


class Known(Store):
    def __init__(self, stored: Mapping[bytes, bytes] | None = None) -> None:
        self.pods = Table("pod", KnownPod)  # By UID.
        self.owners = Table("owner", KnownOwner)  # By namespace/Kind/name.
        self.unread = Table("unread", UnreadOwner)  # Likewise.
        self.checkpoints = Table("watch", Checkpoint)
        self.facts = Table("fact", int)
        self.witnesses = Table("witness", Witness)  # By watch.
        # For each watch, offsets of the log from which on it holds each of that watch's objects.
        self.logged_from = Table("logged", list[int])
        of_watches = (self.checkpoints, self.witnesses, self.logged_from)
        super().__init__((self.pods, self.owners, self.unread, self.facts, *of_watches), stored)
