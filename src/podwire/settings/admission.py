"""Which PodRuns wait for Kueue."""

from collections.abc import Mapping

from podwire.schemas import podrun
from podwire.settings.values import Section


class AdmissionSettings(Section, frozen=True):
    manage_without_queue_name: bool = False

    def manages(self, labels: Mapping[str, str]) -> bool:
        return self.manage_without_queue_name or bool(labels.get(podrun.QUEUE_LABEL))
