import asyncio
import json
import threading

import pytest

from podwire.client import AsyncClient, BadInput, Client, TimedOut
from tests import waiting
from tests.podruns import written
from tests.podruns.written import manifest, stage


@pytest.fixture
def connection(api_server):
    written.install_crd(api_server)
    return {"kubeconfig": api_server.kubeconfig}


def test_a_dry_run_takes_a_mapping_or_a_file_and_gives_objects_that_share_nothing(tmp_path):
    run = manifest(stage(array={"size": 2}, resources={"requests": {"cpu": 0.5}}))
    (tmp_path / "run.json").write_text(json.dumps(run))
    first, second = Client().dry_run(run, namespace="batch")
    assert asyncio.run(AsyncClient().dry_run(tmp_path / "run.json", namespace="batch")) == [
        first,
        second,
    ]
    first["spec"]["containers"][0]["resources"]["limits"].clear()
    assert second["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "0.5"}


def test_a_wrong_podrun_is_refused_with_its_path():
    with pytest.raises(
        BadInput, match=r"spec\.stages\[0\]\.maxAttempt: .*did you mean 'maxAttempts'"
    ):
        Client().submit(manifest(stage(maxAttempt=2)))
    with pytest.raises(BadInput, match="only what JSON can"):
        Client().submit(manifest(inputs={"a": object()}))


def test_submit_and_cancel_give_the_live_run(connection, namespace):
    client = Client(**connection)
    run = client.submit(manifest(), namespace=namespace)
    cancelled = client.cancel("resize", namespace=namespace)
    assert (run.spec.cancel, cancelled.spec.cancel) == (False, True)
    assert run.metadata.uid == cancelled.metadata.uid != ""
    with pytest.raises(TimedOut):
        client.submit(manifest(metadata={"name": "b"}), namespace=namespace, wait=True, timeout=0.1)


def test_an_awaited_submit_gives_the_ending_and_can_be_given_up(connection, api_server, namespace):
    def count():
        return len(api_server.request("GET", written.path(namespace))["items"])

    async def main():
        client = AsyncClient(**connection)
        kept, dropped = (
            asyncio.create_task(
                client.submit(manifest(metadata={"name": name}), namespace=namespace, wait=True)
            )
            for name in ("kept", "dropped")
        )
        await asyncio.to_thread(waiting.until, lambda: count() == 2)
        dropped.cancel()
        api_server.request(
            "PATCH", written.path(namespace, "kept/status"), written.finished("Failed")
        )
        return await kept, await client.cancel("dropped", namespace=namespace)

    before = set(threading.enumerate())
    ended, cancelled = asyncio.run(main())
    assert (ended.status.phase, cancelled.spec.cancel) == ("Failed", True)
    waiting.until(lambda: set(threading.enumerate()) <= before)
