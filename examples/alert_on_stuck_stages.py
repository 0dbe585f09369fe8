"""Says when a stage gets stuck, and when it no longer is. It uses asyncio.

    python examples/alert_on_stuck_stages.py

PODWIRE_BROKERS or PODWIRE_CONFIG says where the bus is.
"""

import asyncio
import contextlib

from podwire.client import AsyncClient, StageStatus


async def alert(text: str) -> None:
    """Replace this with a call to your pager or chat."""
    print(text, flush=True)


async def main() -> None:
    stuck: set[str] = set()  # After a restart, the group goes on, and earlier alerts stay open.
    async with AsyncClient().subscribe(StageStatus, group="stuck-alerts") as stages:
        async for stage in stages:
            name = f"{stage.namespace}/{stage.run}, stage {stage.stage}"
            if stage.phase != "Stuck" and stage.pod_uid in stuck:
                stuck.remove(stage.pod_uid)
                await alert(f"RESOLVED {name}: now {stage.phase}")
            elif stage.phase == "Stuck" and stage.failure and stage.pod_uid not in stuck:
                stuck.add(stage.pod_uid)
                await alert(f"STUCK {name}: {stage.failure.code}. {stage.failure.hint}")


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
