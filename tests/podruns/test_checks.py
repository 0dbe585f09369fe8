import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podwire.podruns import checks, pods
from podwire.settings.checking import Invalid
from tests.podruns import written
from tests.podruns.written import container, run, stage

SETTINGS = written.settings()
MAIN = "template.spec.containers[0]"


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        (stage(array={}), "array: give either size or indexes"),
        (stage(array={"size": 2, "indexes": [1]}), "array: give either size or indexes"),
        (stage(array={"indexes": [4, 4]}), "array.indexes[1]: 4 is listed twice"),
        (stage(array={"size": 2, "minSuccesses": 3}), "array.minSuccesses: 3 is more than the 2"),
        (stage(array={"size": 2, "minSuccesses": 1, "minSuccessRatio": 1}), "array: give min"),
        (stage(template={}), "template.spec.containers: give at least one"),
        (
            stage(template={"containers": []}),
            "template.containers: unknown key 'containers': did you mean 'spec.containers'?",
        ),
        (stage({"name": "main"}), f"{MAIN}.image: missing"),
        (stage(container(arg=["x"])), f"{MAIN}.arg: unknown key 'arg': did you mean 'args'?"),
        (stage(container(args="x")), f"{MAIN}.args: expected a list"),
        (stage(container(args=[1])), f"{MAIN}.args[0]: expected text"),
        (stage(container(args=[None])), f"{MAIN}.args[0]: has no value"),
        (stage(container(command=["a", "{{.x}}"])), f"{MAIN}.command[1]: unknown template name"),
        (stage(container(env=[{"value": "x"}])), f"{MAIN}.env[0].name: '' is no variable name"),
        (
            stage(container(resources={"limits": {"memory": "1GB"}})),
            f"{MAIN}.resources.limits.memory: '1GB' is not",
        ),
        (stage(container("A"), container("a")), "template.spec.containers[1].name: there are two"),
        (
            stage(container(), container("up", args=["--to-output-prefix"])),
            "template.spec.containers[1].args[0]: --to",
        ),
        (stage(metadata={"labels": {"a": "b c"}}), "template.metadata.labels.a: 'b c' is not"),
        (
            stage(primaryContainer="mian"),
            "primaryContainer: unknown container 'mian': did you mean",
        ),
        (stage(resources={"requests": {"cpu": -1}}), "resources.requests.cpu: '-1' is negative"),
        (stage(resources={"requests": {"mem": 1}}), "resources.requests.mem: unknown resource"),
        (stage(services=[{}]), "services[0]: give either ports or spec"),
        (stage(services=[{"spec": {"ports": 80}}]), "services[0].spec.ports: expected a list"),
        (stage(services=[{"name": "a", "ports": [1]}] * 2), "services[1].name: another Service"),
        (stage(ingresses=[{"tls": True, "spec": {"rules": []}}]), "ingresses[0].tls: applies only"),
        (
            stage(ingresses=[{"spec": {"rules": [{"host": "{{.x}}"}]}}]),
            "ingresses[0].spec.rules[0].host: unknown",
        ),
    ],
)
def test_a_wrong_stage_is_named_by_its_path(wrong, problem):
    [found] = checks.problems(run(stage(name="fine"), wrong), SETTINGS)
    assert found.startswith(f"spec.stages[1].{problem}")


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        (run(stage(), stage()), "spec.stages[1].name: there are two stages"),
        (run(stage(array={"size": 5000}), stage(name="b")), "spec.stages: 5,001 pods would run"),
        (run(metadata={"name": ""}), "metadata.name: missing"),
        (run(metadata={"name": "My_Run"}), "metadata.name: 'My_Run' is not a valid name"),
        (run(metadata={"labels": {"a b": ""}}), "metadata.labels.a b: 'a b' is not a valid key"),
        (run(env={"A=B": ""}), "spec.env.A=B: 'A=B' is no variable name"),
        (run(createAs={"user": "ann"}), "spec.createAs: impersonation is off"),
        (run(abort={"patch": {}}), "spec.abort.patch: an empty patch"),
        (run(abort={"patch": {"metadata": {"finalizers": []}}}), "spec.abort.patch.metadata.final"),
        (run(abort={"patch": {"metadata": {"labels": None}}}), "spec.abort.patch.metadata.labels"),
        (
            run(abort={"patch": {"metadata": {"labels": {"podwire.dev/held": None}}}}),
            "spec.abort.patch.metadata.labels",
        ),
    ],
)
def test_a_wrong_run_is_named_by_its_path(wrong, problem):
    [found] = checks.problems(wrong, SETTINGS)
    assert found.startswith(problem)


def test_the_limits_themselves_and_fields_of_a_newer_kubernetes_pass():
    fine = run(
        stage(container(teleport=True), array={"size": 100_000}),
        abort={"patch": {"spec": {"activeDeadlineSeconds": 1}}},
    )
    assert checks.problems(fine, SETTINGS) == []


def test_limits_hold_for_a_run_that_no_server_has_checked():
    wrong = run()
    wrong.spec.stages[0].max_attempts = 0
    assert checks.problems(wrong, SETTINGS) == [
        "spec.stages[0].maxAttempts: expected a whole number >= 1"
    ]


def test_inputs_cannot_blow_up_a_pod():
    wrong = run(stage(container(args=["{{.inputs.a}}"] * 20_000)), inputs={"a": "$$" * 50_000})
    [found] = checks.problems(wrong, SETTINGS)
    assert "1.5 MiB" in found


def test_pods_in_a_remote_cluster_need_an_identity_unless_authors_are_trusted():
    remote = {"remote": {"context": "far"}, "impersonate": True}
    [found] = checks.problems(run(), written.settings(**remote))
    assert found.startswith("spec.createAs: missing")
    assert checks.problems(run(createAs={"user": "ann"}), written.settings(**remote)) == []
    assert checks.problems(run(), written.settings(**remote, trust_authors=True)) == []


@pytest.mark.parametrize(
    ("launcher", "problem"),
    [
        ({"resources": {"limits": {"memory": "4GB"}}}, "launcher.resources.limits.memory: '4GB'"),
        ({"resources": {"defaults": {"cpus": 1}}}, "launcher.resources.defaults.cpus: unknown"),
        ({"pods": {"namespace": "{{.project}}"}}, "launcher.pods.namespace: '{{.project}}' gives"),
        ({"pods": {"labels": {"a": "b c"}}}, "launcher.pods.labels.a: 'b c' is not"),
    ],
)
def test_wrong_settings_are_refused_when_they_are_loaded(launcher, problem):
    with pytest.raises(Invalid) as refusal:
        written.settings(**launcher)
    assert str(refusal.value).startswith(problem)


FULL = stage(
    container(
        args=["a"],
        env=[{"name": "A"}],
        ports=[{"containerPort": 1, "protocol": "TCP"}],
        resources={"limits": {"memory": 1}},
    ),
    metadata={"labels": {"a": "b"}, "annotations": {"primary_container_name": "main"}},
    spec={
        "initContainers": [container("init")],
        "resources": {"requests": {"cpu": 1}},
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {
                    "nodeSelectorTerms": [{"matchFields": []}]
                }
            }
        },
    },
    services=[{"ports": [1]}, {"spec": {"ports": [{"port": 1}]}}],
    ingresses=[
        {
            "spec": {
                "tls": [{"hosts": ["a"], "secretName": "s"}],
                "rules": [
                    {"host": "a", "http": {"paths": [{"backend": {"service": {"name": "a"}}}]}}
                ],
            }
        }
    ],
    retry={"memoryFactor": 2},
)


def places(value, path):
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


UNCHECKED_BY_THE_CRD = [
    *places(FULL["template"], ["template"]),
    *places(FULL["services"][1]["spec"], ["services", 1, "spec"]),
    *places(FULL["ingresses"][0]["spec"], ["ingresses", 0, "spec"]),
]


@settings(max_examples=400)
@given(
    st.sampled_from(UNCHECKED_BY_THE_CRD),
    st.sampled_from([None, "", "{", 0, 1.5, True, [], {}, [None], [{}], {"a": None}]),
)
def test_whatever_a_template_holds_it_is_refused_or_can_be_built(place, value):
    parent = damaged = copy.deepcopy(FULL)
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    whole = run(damaged)
    if found := checks.problems(whole, SETTINGS):
        assert all(problem.startswith("spec.stages[0].") for problem in found)
    else:
        builder = pods.Builder(whole, whole.spec.stages[0], SETTINGS)
        pod = builder.pod(0, 2, memory=builder.raised_memory(""), avoid_nodes=["n"])
        assert len(builder.companions(pod, "uid")) == 3
