"""The launcher as a process, beside a watcher, on a real API server."""

from podwire.schemas import podrun
from tests.cluster import Cluster
from tests.consumers.launcher import live
from tests.consumers.launcher.runs import stage
from tests.servers import ApiServer

AT_ONCE = {"backoffSeconds": 0}
WEB = {"ports": [{"containerPort": 8080}]}
EXPOSED = {"services": [{"ports": [8080]}], "ingresses": [{"ports": [8080]}]}
INGRESS = {"host_suffix": "runs.example.test"}


def leftovers(runs):
    return [runs.listed(plural) for plural in ("pods", "services", "ingresses")]


def test_an_array_retries_by_the_rules_and_ends_once_on_the_bus(site, cluster, runs, start):
    start()
    retry = {**AT_ONCE, "memoryFactor": 2}
    small = {"resources": {"limits": {"memory": "64Mi"}}}
    array = {"size": 3, "minSuccesses": 2}
    runs.submit(stage(container=small, array=array, maxAttempts=2, retry=retry))
    oom, deleted, broken = runs.schedule(3)
    cluster.patch(broken, {"metadata": {"finalizers": [podrun.FINALIZER, "example.test/other"]}})

    cluster.finish(oom, 137, "OOMKilled")
    cluster.delete(deleted)
    cluster.finish(broken, 3)
    retries = runs.schedule(2)
    for pod in retries:
        cluster.finish(pod)

    status = runs.reaches(phase="Succeeded")
    assert [pod["metadata"]["name"][-3:] for pod in retries] == ["0-2", "1-2"]
    assert retries[0]["spec"]["containers"][0]["resources"]["limits"] == {"memory": "128Mi"}
    assert (status["progress"], status["stages"][0]["failed"]) == ("2/3", "2")
    finalizers = [name for pod in runs.pods() for name in pod["metadata"].get("finalizers", ())]
    assert (len(runs.pods()), finalizers) == (4, ["example.test/other"])
    assert site.until(site.endings) == [("job", "Succeeded", "owner")]


def test_suspend_resume_and_cancel_are_no_failures_and_leave_nothing(site, runs, start):
    start(ingress=INGRESS)
    runs.submit(stage(container=WEB, array={"size": 2}, **EXPOSED))
    first = runs.schedule(2)
    site.until(lambda: len(runs.listed("ingresses")) == 2)
    owners = {s["metadata"]["ownerReferences"][0]["uid"] for s in runs.listed("services")}
    assert owners == {pod["metadata"]["uid"] for pod in first}

    runs.change(suspend=True)
    for pod in first:
        runs.let_stop(pod)
    site.until(lambda: leftovers(runs) == [[], [], []])
    runs.change(suspend=False)
    second = runs.schedule(2)
    runs.cluster.finish(second[0])
    runs.reaches(progress="1/2")
    runs.change(cancel=True)
    runs.let_stop(second[1])

    runs.reaches(phase="Cancelled")
    assert [pod["metadata"]["name"] for pod in second] == [p["metadata"]["name"] for p in first]
    assert leftovers(runs) == [[], [], []]
    assert site.until(site.endings) == [("job", "Cancelled", "owner")]
    assert site.read("failures") == []


def test_quota_makes_stages_wait_together_at_no_cost(site, runs, start):
    runs.quota(1)
    start()
    strict = {"retry": {"maxSystemFailures": 0}}
    runs.submit(stage("a", **strict), stage("b", **strict))

    status = runs.reaches(phase="Pending", reason="ExceededQuota")
    site.until(lambda: not runs.pods())
    assert "exceeded quota: few" in status["message"]
    runs.quota(10)
    runs.reaches(phase="Running", active=2)
    for pod in runs.schedule(2):
        runs.cluster.finish(pod)

    runs.reaches(phase="Succeeded")
    assert {pod["metadata"]["labels"]["podwire.dev/attempt"] for pod in runs.pods()} == {"1"}
    assert site.read("failures") == []


def test_what_only_the_server_can_refuse_fails_in_its_words_and_leaves_nothing(site, runs, start):
    start(max_refusals=2, fatal_errors=["RuntimeClass"])
    mount = {"volumeMounts": [{"name": "nowhere", "mountPath": "/data"}]}
    runs.submit(stage("fine"), stage("wrong", mount), name="pod")
    runs.submit(stage(services=[{"spec": {"ports": [{"port": 70000}]}}]), name="service")
    for name, field in (("refused", "priorityClassName"), ("fatal", "runtimeClassName")):
        wanting = stage()
        wanting["template"]["spec"][field] = "absent"
        runs.submit(wanting, name=name)
    runs.submit(stage(container={"args": ["{{.nothing}}"]}), name="unsubmitted")

    for name, reason, words in (
        ("pod", "Invalid", 'volumeMounts[0].name: Not found: "nowhere"'),
        ("service", "Invalid", "70000"),
        ("refused", "Refused", "no PriorityClass with name absent"),
        ("fatal", "FatalError", 'RuntimeClass "absent" not found'),
        ("unsubmitted", "Invalid", "spec.stages[0].template.spec.containers[0].args[0]"),
    ):
        status = runs.reaches(name, phase="Failed")
        assert (status["reason"], words in status["message"]) == (reason, True), status
    assert leftovers(runs) == [[], [], []]
    site.until(lambda: len(site.endings()) == 5)


def test_abort_patches_and_falls_back_to_deleting(site, cluster, runs, start):
    start()
    told = {"metadata": {"annotations": {"example.test/stop": "now"}}}
    runs.submit(name="patched", abort={"patch": told})
    runs.submit(name="refused", abort={"patch": {"spec": {"hostname": "immutable"}}})
    patched, refused = runs.schedule(2)
    runs.change("patched", cancel=True)
    runs.change("refused", cancel=True)

    runs.let_stop(refused)
    site.until(lambda: "example.test/stop" in cluster.get(patched)["metadata"]["annotations"])
    cluster.finish(patched, 1)

    for name in ("patched", "refused"):
        runs.reaches(name, phase="Cancelled")
    assert not cluster.is_deleted(patched)


def test_a_finished_run_can_take_its_pods_and_itself_away(site, runs, start):
    start(finalizer=False)
    runs.submit(deletePods=True, ttlSecondsAfterFinished=1)
    [pod] = runs.schedule()
    assert "finalizers" not in pod["metadata"]
    runs.cluster.finish(pod)

    site.until(lambda: runs.get() is None)

    assert runs.pods() == []
    assert site.until(site.endings) == [("job", "Succeeded", "owner")]


def test_a_pod_stripped_of_its_label_is_not_doubled(site, cluster, runs, start):
    start()
    runs.submit()
    [pod] = runs.schedule()
    runs.reaches(active=1)
    cluster.patch(pod, {"metadata": {"labels": {podrun.HELD_LABEL: None}}})
    cluster.finish(pod)

    runs.reaches(phase="Succeeded")

    assert ["finalizers" in pod["metadata"] for pod in runs.pods()] == [False]


def test_pods_in_another_namespace_go_with_their_run(site, api_server, runs):
    home = runs.cluster.namespace
    api_server.request("POST", "/api/v1/namespaces", {"metadata": {"name": f"{home}-jobs"}})
    there = live.Runs(Cluster(api_server, f"{home}-jobs"))
    runs.until = there.until = site.until
    site.configure(launcher={"pods": {"namespace": "{{.namespace}}-jobs"}, "trust_authors": True})
    site.start("up", "--with", "launcher", *runs.cluster.flags, "-n", f"{home}-jobs")
    runs.submit(stage(array={"size": 2}))
    done, running = there.schedule(2)
    there.cluster.finish(done)
    runs.reaches(progress="1/2")

    runs.request("DELETE", runs.path("job"))
    there.let_stop(running)

    site.until(lambda: runs.get() is None)
    assert ("ownerReferences" in done["metadata"], there.pods()) == (False, [])
    assert site.until(site.endings) == [("job", "Cancelled", "owner")]


def test_no_pod_is_left_on_a_finalizer_by_a_forced_deletion_or_by_uninstalling(site, runs, start):
    up = start()
    runs.submit(name="forced")
    runs.submit(name="left")
    forced, left = runs.schedule(2)
    runs.reaches("forced", active=1)
    assert up.stop() == 0
    runs.request("PATCH", runs.path("forced"), {"metadata": {"finalizers": None}})
    runs.request("DELETE", runs.path("forced"))
    runs.cluster.delete(forced)  # As the garbage collector would.
    up = start()
    site.until(lambda: runs.cluster.get(forced) is None)
    assert up.stop() == 0

    code, release = site.run("release", "--workloads", *runs.cluster.flags)

    assert (code, len(release.stdout.splitlines())) == (0, 2)
    runs.cluster.delete(left)
    runs.request("DELETE", runs.path("left"))
    assert (runs.pods(), runs.listed("podruns")) == ([], [])


def test_a_run_that_new_settings_refuse_still_ends(site, runs, start):
    up = start()
    runs.submit(stage(array={"size": 2}))
    done, running = runs.schedule(2)
    runs.reaches(active=2)
    assert up.stop() == 0
    runs.cluster.finish(done)

    start(pods={"namespace": "default"})
    runs.let_stop(running)

    assert "namespace changed" in runs.reaches(phase="Failed")["message"]
    assert runs.pods() == []


def test_pods_in_a_remote_cluster_are_judged_by_its_watcher(site, runs, start, monkeypatch):
    home = runs.cluster.namespace
    with ApiServer() as remote:
        remote.request("POST", "/api/v1/namespaces", {"metadata": {"name": home}})
        there = live.Runs(Cluster(remote, home))
        there.until = site.until
        start(remote={"kubeconfig": str(remote.kubeconfig)}, impersonate=True)
        monkeypatch.setenv("PODWIRE_SECURITY_OWNER_CLUSTERS", "default")
        site.start("watcher", "--cluster-name", "far", *there.cluster.flags)
        admin = {"user": "admin", "groups": ["system:masters"]}
        runs.submit(stage(maxAttempts=2, retry=AT_ONCE), createAs=admin)

        there.cluster.finish(*there.schedule(), 137, "OOMKilled")
        there.cluster.finish(*there.schedule())

        runs.reaches(phase="Succeeded")
        assert (runs.pods(), len(there.pods())) == ([], 2)
        assert site.until(site.endings) == [("job", "Succeeded", "owner")]
        runs.request("DELETE", runs.path("job"))
        site.until(lambda: runs.get() is None)
        assert there.pods() == []
