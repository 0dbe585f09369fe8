"""Standby watchers behind a Lease."""

import contextlib
import signal

import pytest

from podwire.errors import BadInput, Unreachable
from podwire.kube.api import Api
from podwire.schemas import log
from podwire.settings import loading
from podwire.watcher.election import Election, Observer, lease_name
from tests import waiting
from tests.monitoring.probes import Probes


def lapses_at(looks):
    """The first of the looks, each a time and what was seen, that finds the Lease lapsed."""
    observer = Observer()
    return next((at for at, seen in looks if observer.has_lapsed(seen, at, 10)), None)


def test_a_lease_lapses_once_it_has_been_seen_unchanged_for_its_duration():
    assert lapses_at((at, min(at, 4)) for at in range(30)) == 14


def test_a_lease_that_is_renewed_never_lapses():
    assert lapses_at((at, at // 9) for at in range(100)) is None


def test_time_without_an_api_server_does_not_count_against_the_holder():
    assert lapses_at((at, "same") for at in [0, 1, *range(60, 90)]) == 70


def test_watchers_share_a_lease_only_if_they_share_their_state():
    others = [{"cluster": "b"}, {"bus": {"prefix": "b."}}, {"watcher": {"namespaces": ["b"]}}]
    names = [lease_name(loading.from_mapping(each)) for each in [{}, {"labels": ["a"]}, *others]]

    assert names[0] == names[1]
    assert len(set(names)) == 4


@pytest.fixture
def elect(cluster):
    with contextlib.ExitStack() as stack:

        def start(kubeconfig=cluster.server.kubeconfig, **election):
            section = {"namespace": cluster.namespace, "name": "l", "duration": "2s"} | election
            made = Election(Api(str(kubeconfig)), loading.from_mapping({"election": section}))
            return stack.enter_context(contextlib.closing(made))

        yield start


def leases(cluster):
    return f"/apis/coordination.k8s.io/v1/namespaces/{cluster.namespace}/leases"


def test_a_lease_that_is_given_up_is_taken_without_lapsing(elect):
    first = elect(duration="1h")
    waiting.until(lambda: first.leading)
    second = elect(duration="1h")
    waiting.until(lambda: second.holder == first.identity)
    assert not second.confirm()

    first.close()

    assert waiting.until(second.confirm)


def test_the_lease_of_a_dead_holder_whose_clock_was_ahead_still_lapses(elect, cluster):
    spec = {"holderIdentity": "dead", "leaseDurationSeconds": 2}
    spec["renewTime"] = "2999-01-01T00:00:00.000000Z"
    cluster.server.request("POST", leases(cluster), {"metadata": {"name": "l"}, "spec": spec})

    assert waiting.until(elect().confirm)


def test_a_leader_makes_a_deleted_lease_again(elect, cluster):
    leader = elect(duration="1h")
    waiting.until(lambda: leader.leading)

    cluster.server.request("DELETE", f"{leases(cluster)}/l")

    assert leader.confirm()
    lease = cluster.server.request("GET", f"{leases(cluster)}/l")
    assert lease["spec"]["holderIdentity"] == leader.identity


def test_a_lease_that_cannot_be_used_is_refused_at_the_start(elect, cluster, tmp_path):
    rights = ("coordination.k8s.io", "leases", "get create")
    kubeconfig = cluster.limited_kubeconfig(tmp_path / "few", rights)

    with pytest.raises(Unreachable, match=r'cannot .* resource "leases"'):
        elect(kubeconfig)
    with pytest.raises(BadInput, match="no namespace 'nowhere'"):
        elect(namespace="nowhere")


def test_a_standby_takes_over_and_the_old_leader_stands_by(site, cluster, kafka, monkeypatch):
    election = {"namespace": cluster.namespace, "duration": "3s"}
    site.configure(bus={"brokers": kafka.bootstrap}, election=election)

    def start():
        probes = Probes()
        monkeypatch.setenv("PODWIRE_MONITORING_LISTEN", probes.address)
        process = site.start("watcher", *cluster.flags)
        site.until(probes.is_ready)
        return process, probes

    def is_logged(name):
        return name in {change.pod.name for change in site.read("pod-events", log.PodChange)}

    old, old_probes = start()
    site.until(lambda: "watching https" in old.stderr)
    new, new_probes = start()
    assert [probes.total("watcher_leader") for probes in (old_probes, new_probes)] == [1, 0]

    old.popen.send_signal(signal.SIGSTOP)
    cluster.start_pod("meanwhile")
    site.until(lambda: is_logged("meanwhile"))
    old.popen.send_signal(signal.SIGCONT)
    site.until(lambda: old_probes.total("watcher_leader") == 0 and old_probes.is_ready())
    assert new_probes.total("watcher_leader") == 1
    assert "standing by" in old.stderr

    assert new.stop() == 0
    cluster.start_pod("afterwards")
    site.until(lambda: is_logged("afterwards"))

    changes = [(r.pod.name, r.change) for r in site.read("pod-events", log.PodChange)]
    assert sorted(changes) == [
        (name, change) for name in ("afterwards", "meanwhile") for change in ("added", "modified")
    ]
    assert site.read("pod-events", log.Gap) == []
