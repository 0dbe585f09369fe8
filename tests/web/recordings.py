"""Made-up histories, as watch events in order of time."""

import json

from tests import builders as b


def life(run, name, *, at=0, code=0, node="node-1", message="", labels=None, declared=None, **more):
    """A pod that waits for 1 s, runs for 9 s and exits with `code`; with None it runs on."""
    fields = {
        "labels": {"podwire.dev/run": run, "podwire.dev/stage": "work", **(labels or {})},
        "annotations": {"podwire.dev/stages": "work", **(declared or {})},
        "created": at,
        "spec": {"nodeName": node},
        **more,
    }
    states = [(0, "Pending", b.waiting("ContainerCreating")), (1, "Running", b.running(at + 1))]
    if code is not None:
        exited = b.exited(code, at=at + 10, since=at + 1, message=message)
        states.append((10, "Failed" if code else "Succeeded", exited))
    return [
        b.event(
            b.pod(name, phase=phase, containers={"main": state}, **fields),
            at + after,
            "MODIFIED" if after else "ADDED",
        )
        for after, phase, state in states
    ]


def many_runs(count):
    """One a second, on 200 nodes. Every tenth fails."""
    for n in range(count):
        code = int(n % 10 == 9)
        yield from life(f"run-{n}", f"run-{n}-pod", at=n, code=code, node=f"node-{n % 200}")


def wide_run(size, at=0):
    """The run `wide`: an array in which every hundredth pod fails, which the run can bear."""
    declared = {"podwire.dev/size": str(size), "podwire.dev/min-successes": str(size // 2)}
    for n in range(size):
        fields = {"labels": {"podwire.dev/index": str(n)}, "declared": declared}
        fields |= {"code": int(n % 100 == 99), "node": f"node-{n % 200}"}
        yield from life("wide", f"wide-{n}", at=at + n // 20, **fields)


def save(path, *histories):
    lines = [(e["receivedAt"], json.dumps(e)) for history in histories for e in history]
    with path.open("w") as file:
        file.writelines(f"{line}\n" for _, line in sorted(lines, key=lambda pair: pair[0]))
    return path
