"""The `status` consumer: `stage-status` and `workflow-status`."""

from podwire.consumers.tracking.context import Sighting, View
from podwire.consumers.tracking.state import Verdict
from podwire.schemas import status


class StatusView(View):
    name = "status"

    def stage_changed(self, sighting: Sighting, before: Verdict | None) -> None:
        verdict = sighting.verdict
        record = status.StageStatus(
            **self.context.stage_fields(sighting),
            phase=verdict.phase,
            final=verdict.final,
            rule=verdict.rule,
            reason=verdict.reason,
            message=verdict.message,
            outputs=sighting.attempt.outputs or {},
            failure=verdict.failure,
        )
        self.context.publish(record)

    def run_changed(self, record: status.WorkflowStatus) -> None:
        self.context.publish(record)
