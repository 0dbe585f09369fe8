import msgspec

from podwire.podruns import prepared
from podwire.schemas.podrun import PodRun
from podwire.settings import loading
from tests.consumers.launcher.runs import manifest

SETTINGS = loading.from_mapping({})


def read(status=None, **metadata):
    data = manifest() | {"status": status or {}}
    data["metadata"] |= {"uid": "first", **metadata}
    return msgspec.convert(data, PodRun)


def first_pod(run, settings=SETTINGS):
    return prepared.of(run, settings).builders["work"].pod(0, 1)


def test_the_launchers_own_writes_do_not_have_a_run_prepared_again():
    later = read({"phase": "Running"}, resourceVersion="7", finalizers=["podwire.dev/launcher"])
    assert prepared.of(later, SETTINGS).builders is prepared.of(read(), SETTINGS).builders


def test_a_label_that_is_added_later_is_checked_and_reaches_the_next_pod():
    assert prepared.of(read(), SETTINGS).problems == []
    assert "team" not in first_pod(read())["metadata"]["labels"]

    assert prepared.of(read(labels={"team": "no spaces"}), SETTINGS).problems
    assert first_pod(read(labels={"team": "data"}))["metadata"]["labels"]["team"] == "data"


def test_a_later_run_of_the_same_name_has_pods_of_its_own():
    names = {first_pod(read(uid=uid))["metadata"]["name"] for uid in ("first", "second")}
    assert len(names) == 2


def test_other_settings_give_other_pods():
    other = loading.from_mapping({"launcher": {"pods": {"scheduler_name": "batch"}}})
    schedulers = [first_pod(read(), s)["spec"].get("schedulerName") for s in (SETTINGS, other)]
    assert schedulers == [None, "batch"]
