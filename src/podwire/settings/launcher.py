"""The platform's side of a PodRun: what every pod gets, and how pods are created."""

from typing import Annotated

import msgspec

from podwire.settings.values import Pattern, Section

_Positive = Annotated[int, msgspec.Meta(ge=1)]


class RemoteCluster(Section, frozen=True):
    kubeconfig: str = ""
    context: str = ""

    @property
    def enabled(self) -> bool:
        return bool(self.kubeconfig or self.context)


class LauncherSettings(Section, frozen=True):
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] = 8
    writes_per_second: _Positive = 200
    max_refusals: _Positive = 5
    fatal_errors: list[Pattern] = []
    finalizer: bool = True
    delete_pods: bool = False
    impersonate: bool = False
    remote: RemoteCluster = RemoteCluster()
