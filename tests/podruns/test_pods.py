import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podwire.podruns import pods
from podwire.schemas import names
from podwire.schemas.podrun_status import Placement
from podwire.settings import loading
from tests.podruns import written
from tests.podruns.written import UID, builder, container, stage

ARRAY = {"indexes": [3, 7]}


def variables(built):
    return {each["name"]: each.get("value") for each in built["env"]}


def test_a_pod_says_whose_it_is():
    pod = builder(stage(array=ARRAY, optional=True)).pod(7, 2)
    assert pod["metadata"] == {
        "name": f"resize-work-{names.digest(UID, 'resize', 'work')}-7-2",
        "namespace": "batch",
        "labels": {
            "podwire.dev/podrun-uid": UID,
            "podwire.dev/held": UID,
            "podwire.dev/run": "resize",
            "podwire.dev/stage": "work",
            "podwire.dev/attempt": "2",
            "podwire.dev/index": "7",
        },
        "annotations": {
            "podwire.dev/podrun": "resize",
            "podwire.dev/coordinator": "main",
            "podwire.dev/optional": "true",
        },
        "finalizers": ["podwire.dev/launcher"],
        "ownerReferences": [
            {
                "apiVersion": "podwire.dev/v1alpha1",
                "kind": "PodRun",
                "name": "resize",
                "uid": UID,
                "controller": True,
            }
        ],
    }
    assert pod["spec"]["restartPolicy"] == "Never"


def test_names_never_change_between_versions():
    run = written.run()
    assert pods.name(run, run.spec.stages[0], 0, 1) == "resize-work-82609848-1"


LABELS = st.text("a1-", max_size=63).map(lambda text: text.strip("-") or "a")


@given(st.lists(LABELS, min_size=1, max_size=3).map(".".join), LABELS, st.integers(0, 999_999_999))
def test_any_name_is_fit_for_a_service_and_differs_with_all_that_it_stands_for(
    run_name, stage_name, index
):
    found = set()
    for uid, suffix, attempt in [("a", "", 1), ("b", "", 1), ("a", "0", 1), ("a", "", 99_999)]:
        run = written.run(stage(array=ARRAY), metadata={"name": run_name, "uid": uid})
        run.spec.stages[0].name = stage_name + suffix
        found.add(pods.name(run, run.spec.stages[0], index, attempt))
    assert len(found) == 4
    assert all(names.is_dns_label(name) and name[0].isalpha() for name in found)


def test_a_long_name_is_exact_in_the_annotation_and_fits_the_label():
    about = builder(metadata={"name": "a." * 100 + "z"}).pod(0, 1)["metadata"]
    assert about["annotations"]["podwire.dev/podrun"] == "a." * 100 + "z"
    assert list(names.label_problems(about["labels"])) == []


@pytest.mark.parametrize("kind", ["labels", "annotations"])
def test_the_run_beats_the_template_which_beats_the_site(kind):
    built = builder(
        stage(metadata={kind: {"b": "template", "c": "template"}}),
        metadata={kind: {"c": "run"}},
        site={"pods": {kind: dict.fromkeys("abc", "site")}},
    )
    got = built.pod(0, 1)["metadata"][kind]
    assert [got[key] for key in "abc"] == ["site", "template", "run"]


def test_nobody_overrides_what_podwire_sets():
    forged = dict.fromkeys(
        ["podwire.dev/held", "podwire.dev/index", "podwire.dev/optional"], "true"
    )
    queue = {"kueue.x-k8s.io/queue-name": "q"}
    about = {"labels": forged | queue, "annotations": forged}
    owned = {"name": "x", "namespace": "y", "finalizers": ["z"], "ownerReferences": [{"uid": "u"}]}
    of_run = about | {
        "annotations": forged | queue | {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    }
    built = builder(
        stage(metadata=about | owned, spec={"restartPolicy": "Always"}),
        metadata=of_run,
        site={"pods": {"labels": forged}},
    )
    placement = Placement(name="work", count=1, labels=forged, annotations=forged)
    assert built.pod(0, 1, placement=placement) == builder().pod(0, 1)
    assert "stage work: the template's metadata.namespace was dropped" in built.notes


@pytest.mark.parametrize(
    ("site", "namespace", "extra"),
    [
        ({"pods": {"namespace": "jobs"}}, "jobs", {}),
        ({"pods": {"namespace": "x-{{ .Namespace }}"}}, "x-batch", {}),
        ({"remote": {"context": "far"}}, "batch", {"podwire.dev/podrun-cluster": "home"}),
    ],
)
def test_a_pod_elsewhere_names_its_run_in_annotations_and_has_no_owner(site, namespace, extra):
    about = builder(site=site).pod(0, 1)["metadata"]
    assert (about["namespace"], "ownerReferences" in about) == (namespace, False)
    usual = builder().pod(0, 1)["metadata"]["annotations"]
    assert about["annotations"] == usual | {"podwire.dev/podrun-namespace": "batch"} | extra


def test_a_namespace_template_that_gives_the_runs_own_keeps_the_owner():
    assert builder(site={"pods": {"namespace": "batch"}}).pod(0, 1) == builder().pod(0, 1)


def test_the_finalizer_is_a_setting():
    assert "finalizers" not in builder(site={"finalizer": False}).pod(0, 1)["metadata"]


def test_the_sites_scheduling_replaces_the_templates_and_admission_adds_to_it():
    own = {"schedulerName": "a", "nodeSelector": {"a": "1"}, "tolerations": [{"key": "a"}]}
    site = {"scheduler_name": "b", "node_selector": {"b": "1"}, "tolerations": [{"key": "b"}]}
    assert builder(stage(spec=own)).pod(0, 1)["spec"].items() >= own.items()
    built = builder(stage(spec=own), site={"pods": site})
    placement = Placement(
        name="work",
        count=1,
        labels={"c": "1"},
        node_selector={"c": "1"},
        tolerations=[{"key": "b"}, {"key": "c"}],
    )
    pod = built.pod(0, 1, placement=placement)
    assert [pod["spec"][key] for key in own] == [
        "b",
        {"b": "1", "c": "1"},
        [{"key": "b"}, {"key": "c"}],
    ]
    assert pod["metadata"]["labels"]["c"] == "1"
    assert len(built.notes) == 3


def affinity(*terms):
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": list(terms)}
    }
    return {"nodeAffinity": required}


def test_avoided_nodes_are_added_to_every_term():
    zone, rack = (
        {"matchExpressions": [{"key": k, "operator": "Exists"}]} for k in ("zone", "rack")
    )
    away = {
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in "ab"]
    }

    def avoiding(spec):
        return builder(stage(spec=spec)).pod(0, 2, avoid_nodes=["a", "b"])["spec"].get("affinity")

    assert avoiding({}) == affinity(away)
    assert avoiding({"affinity": affinity(zone, rack, {})}) == affinity(
        zone | away, rack | away, {}
    )
    assert avoiding({"nodeName": "a"}) is None


def test_one_pod_leaves_no_trace_in_the_next_or_in_the_run():
    spec = {"affinity": affinity({"matchFields": []}), "nodeSelector": {"a": "1"}}
    run = written.run(
        stage(container(args=["{{.index}}"], resources={"limits": {"cpu": 1}}), spec=spec)
    )
    untouched = copy.deepcopy(run)
    built = pods.Builder(run, run.spec.stages[0], written.settings())
    first = copy.deepcopy(built.pod(0, 1))
    placement = Placement(name="work", count=1, node_selector={"b": "1"}, labels={"c": "1"})
    built.pod(5, 2, memory="1Gi", avoid_nodes=["n"], placement=placement)
    assert (built.pod(0, 1), run) == (first, untouched)


def test_variables_of_the_run_beat_the_containers_which_beat_the_sites():
    own = [{"name": name, "value": "own"} for name in ("B", "C", "PODWIRE_INDEX")]
    built = builder(
        stage(container(env=own), array=ARRAY, outputPrefix="s3://$(out)"),
        env={"C": "run"},
        site={"pods": {"env": dict.fromkeys("ABC", "site")}},
    )
    [main] = built.pod(7, 2)["spec"]["containers"]
    assert [(each["name"], each["value"]) for each in main["env"]] == [
        ("PODWIRE_RUN", "resize"),
        ("PODWIRE_STAGE", "work"),
        ("PODWIRE_ATTEMPT", "2"),
        ("PODWIRE_INDEX", "7"),
        ("BATCH_JOB_ARRAY_INDEX_VAR_NAME", "PODWIRE_INDEX"),
        ("PODWIRE_OUTPUT_PREFIX", "s3://$$(out)/7"),
        ("A", "site"),
        ("C", "run"),
        ("B", "own"),
    ]
    # podwire itself may run in such a pod, and refuses variables that look like its settings.
    assert loading.load(environment=variables(main)).cluster == "default"


def test_a_container_keeps_its_own_security_context_and_termination_policy():
    own = {"securityContext": {}, "terminationMessagePolicy": "File"}
    site = {"pods": {"security_context": {"runAsNonRoot": True}}}
    pod = builder(stage(container(), container("own", **own)), site=site).pod(0, 1)
    assert [[each[key] for key in own] for each in pod["spec"]["containers"]] == [
        [{"runAsNonRoot": True}, "FallbackToLogsOnError"],
        [{}, "File"],
    ]


def test_container_names_are_made_valid():
    built = builder(
        stage(
            {"image": "a"}, container("Log_Shipper"), container("…"), primaryContainer="Log_Shipper"
        )
    )
    pod = built.pod(0, 1)
    assert [each["name"] for each in pod["spec"]["containers"]] == [
        "work",
        "log-shipper",
        "container-2",
    ]
    assert pod["metadata"]["annotations"]["podwire.dev/coordinator"] == "log-shipper"


@pytest.mark.parametrize(
    ("naming", "primary"),
    [
        ({}, "a"),
        ({"primaryContainer": "b"}, "b"),
        ({"metadata": {"annotations": {"podwire.dev/coordinator": "b"}}}, "b"),
        ({"metadata": {"annotations": {"primary_container_name": "b"}}}, "b"),
        ({"metadata": {"annotations": {"kubectl.kubernetes.io/default-container": "b"}}}, "b"),
    ],
)
def test_only_the_primary_container_decides_and_gets_overrides_and_raised_memory(naming, primary):
    written_stage = stage(
        container("a"), container("b"), resources={"limits": {"cpu": 2}}, **naming
    )
    pod = builder(written_stage).pod(0, 2, memory="3Gi")
    amounts = {"cpu": "2", "memory": "3Gi"}
    assert {c["name"]: c["resources"] for c in pod["spec"]["containers"] if "resources" in c} == {
        primary: {"requests": amounts, "limits": amounts}
    }
    assert pod["metadata"]["annotations"]["podwire.dev/coordinator"] == primary


def test_init_containers_and_the_pods_own_resources_are_kept_in_range():
    greedy = {"resources": {"requests": {"cpu": "9"}}}
    spec = {"initContainers": [container("fetch", args=["{{.attempt}}"], **greedy)], **greedy}
    built = builder(stage(spec=spec), site={"resources": {"limits": {"cpu": "2"}}})
    pod = built.pod(0, 3)["spec"]
    [fetch] = pod["initContainers"]
    assert fetch["resources"] == pod["resources"] == {"requests": {"cpu": "2"}}
    assert fetch["args"] == ["3"]
    assert built.notes[0].startswith("stage work, container fetch: the cpu request was clamped")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            {"args": ["--to-output-prefix", "s3://out", "-v"]},
            ["--to-output-prefix", "s3://out/7", "-v"],
        ),
        ({"args": ["--to-output-prefix=s3://out/"]}, ["--to-output-prefix=s3://out/7"]),
        ({"command": ["up", "--to-output-prefix"], "args": ["s3://out"]}, ["s3://out/7"]),
        ({"args": ["--to-output-prefix", "{{.outputPrefix}}"]}, ["--to-output-prefix", "gs://o/7"]),
    ],
)
def test_an_uploader_gets_a_prefix_for_each_index_and_is_waited_for(words, expected):
    main = container(args=["--to-output-prefix", "mine"])
    built = builder(
        stage(
            main, container("up", **words), container("proxy"), array=ARRAY, outputPrefix="gs://o"
        )
    )
    pod = built.pod(7, 1)
    assert [c.get("args") for c in pod["spec"]["containers"]] == [main["args"], expected, None]
    assert pod["metadata"]["annotations"]["podwire.dev/coordinator"] == "main,up"


def test_the_template_for_a_queue_has_the_pods_resources_and_no_index():
    built = builder(stage(array=ARRAY, resources={"requests": {"gpu": 1}}))
    template = built.template()
    [shared], [own] = template["spec"]["containers"], built.pod(3, 1)["spec"]["containers"]
    assert shared["resources"] == own["resources"] != {}
    assert "index" not in str(template).lower()
