"""Which PodRuns wait for Kueue."""

from collections.abc import Mapping

from podwire.schemas import podrun
from podwire.settings.values import Section

PARENT_ANNOTATION = "kueue.x-k8s.io/parent-workload"


class AdmissionSettings(Section, frozen=True):
    manage_without_queue_name: bool = False

    def manages(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> bool:
        asked = labels.get(podrun.QUEUE_LABEL) or annotations.get(PARENT_ANNOTATION)
        return self.manage_without_queue_name or bool(asked)
