"""The `failures` consumer: whether a failure is worth a retry, and whose doing it is."""

from podwire.consumers.tracking.context import Sighting, View
from podwire.consumers.tracking.state import Verdict
from podwire.schemas import status


class FailuresView(View):
    name = "failures"

    def stage_changed(self, sighting: Sighting, before: Verdict | None) -> None:
        verdict = sighting.verdict
        is_news = before is None or (before.phase, before.rule) != (verdict.phase, verdict.rule)
        if verdict.failure and is_news:
            record = status.StageFailure(
                **self.context.stage_fields(sighting),
                phase=verdict.phase,
                final=verdict.final,
                node=verdict.failure.node,
                failure=verdict.failure,
            )
            self.context.publish(record)
