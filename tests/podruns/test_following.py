import contextlib

import msgspec
import pytest

from podwire.errors import Unreachable
from podwire.kube.api import Api
from podwire.podruns import following
from tests.podruns import written
from tests.scripted_api import DROP, HANG, ScriptedApi

RUN = written.run(metadata={"resourceVersion": "5"})
EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410}}


def live(version, status=None, uid=written.UID):
    run = msgspec.to_builtins(RUN) | (status or {})
    return run | {"metadata": run["metadata"] | {"resourceVersion": version, "uid": uid}}


def event(kind, *about, **more):
    return {"type": kind, "object": live(*about, **more)}


def followed(directory, *script):
    with contextlib.closing(ScriptedApi(directory, *script)) as server:
        changes = [
            each for turn in following.follow(Api(server.kubeconfig), [RUN], 60) for each in turn
        ]
    states = [(run.status.phase, run.status.reason, is_last) for run, is_last in changes]
    return states, [query.get("resourceVersion") for query in server.queries]


def test_it_resumes_where_the_connection_broke(tmp_path):
    running = event("MODIFIED", "6", {"status": {"phase": "Running"}})
    ended = event("MODIFIED", "7", written.finished("Failed"))
    assert followed(tmp_path, [running, DROP], (503, {}, {}), [ended, HANG]) == (
        [("Running", "", False), ("Failed", "", True)],
        ["5", "6", "6"],
    )


def test_after_history_has_expired_it_goes_on_from_the_present(tmp_path):
    ended = ("9", written.finished("Succeeded"))
    states, versions = followed(tmp_path, [EXPIRED], [event("ADDED", *ended), HANG], live(*ended))
    assert (states, versions) == ([("Succeeded", "", True)], ["5", None, None])


def test_another_run_of_the_same_name_is_not_taken_for_it(tmp_path):
    other = live("9", written.finished("Succeeded"), uid="other")
    states, _ = followed(tmp_path, [EXPIRED], [{"type": "ADDED", "object": other}, HANG], other)
    assert states == [("Cancelled", "Deleted", True)]


def test_a_refusal_ends_the_wait_at_once(tmp_path):
    with pytest.raises(Unreachable, match="403: may not watch"):
        followed(tmp_path, (403, {"message": "may not watch"}, {}))
