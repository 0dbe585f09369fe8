import json

import pytest
import yaml

from podwire.errors import BadInput
from podwire.podruns import documents, manifests
from podwire.podruns.namespaces import Namespaces
from podwire.settings import loading
from tests.podruns import written

SETTINGS = written.settings()
TEXT = """\
apiVersion: podwire.dev/v1alpha1
kind: PodRun
metadata: {name: resize}
spec:
  stages:
    - name: work
      array: {size: 3, minSuccessRatio: 0.5}
      template:
        spec:
          containers:
            - name: main
              image: work
              args: [é]
"""
JSON = json.dumps(yaml.safe_load(TEXT), indent="\t")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def read_text(text, encoding="utf-8", namespace="", settings=SETTINGS):
        (tmp_path / "run.yaml").write_bytes(text.encode(encoding))
        return manifests.read(str(tmp_path / "run.yaml"), Namespaces(namespace, settings), settings)

    return read_text


@pytest.mark.parametrize(
    "text", [TEXT, JSON, yaml.dump(yaml.safe_load(TEXT), default_flow_style=True)]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(read, text, encoding):
    assert read(text.replace("\n", "\r\n"), encoding) == read(TEXT)


@pytest.mark.parametrize(
    "text",
    [
        f"---\n{TEXT}---\n# nothing\n---\n\ufeff{TEXT}",
        JSON + JSON,
        f"```yaml\n{TEXT}---\n{TEXT}```\n",
        f"[{JSON},{JSON}]",
        f'{{"kind": "List", "items": [{JSON},{JSON}]}}',
    ],
)
def test_a_file_may_hold_several(read, text):
    assert read(text) == read(TEXT) * 2


def test_an_unquoted_value_takes_the_type_of_its_field(read):
    text = TEXT.replace("[é]", "[010, 1.10, no, True, 1:30, 2026-01-31, 7, <<]") + (
        "              resources: {limits: {cpu: 0.50, memory: 1e9}}\n"
        "              readinessProbe: {tcpSocket: {port: 80}}\n"
        "          hostNetwork: no\n"
        "          volumes: [{name: v, secret: {defaultMode: 0440}}]\n"
        "  inputs: {version: 1.10}\n"
    )
    [run] = read(text)
    spec = run.spec.stages[0].template["spec"]
    [main] = spec["containers"]
    assert main["args"] == ["010", "1.10", "no", "True", "1:30", "2026-01-31", "7", "<<"]
    assert main["resources"] == {"limits": {"cpu": "0.50", "memory": "1e9"}}
    assert main["readinessProbe"]["tcpSocket"]["port"] == 80
    assert (spec["hostNetwork"], spec["volumes"][0]["secret"]["defaultMode"]) == (False, 288)
    assert run.spec.inputs == {"version": "1.10"}


def test_an_alias_means_the_latest_anchor_of_its_name():
    text = "a: [&n 1, *n, &n 2, *n]\n---\nb: *n"
    found = [document.value for document in documents.parse(text, "f")]
    assert found == [{"a": ["1", "1", "2", "2"]}, {"b": "2"}]


def test_no_break_spaces_may_stand_in_scripts_and_comments():
    text = "a: |\n  total:\xa05\n  \xa0z\xa0\nb: c # d\xa0\n"
    [document] = documents.parse(text, "f")
    assert document.value == {"a": "total:\xa05\n\xa0z\xa0\n", "b": "c"}
    with pytest.raises(BadInput, match="line 5: replace the no-break spaces"):
        documents.parse(text + "e: f\xa0\n", "f")


def test_stages_may_share_by_anchors(read):
    [run] = read(
        TEXT.replace("- name: work", "- &a\n      name: work") + "    - {name: b, <<: *a}\n"
    )
    first, second = run.spec.stages
    assert (second.name, second.template) == ("b", first.template)


def test_the_first_of_two_merges_wins():
    [document] = documents.parse("{a: own, <<: {a: x, b: first}, <<: {b: second, c: z}}", "f")
    assert document.value == {"a": "own", "b": "first", "c": "z"}


def test_what_kubectl_printed_can_be_submitted_again(read):
    about = "{name: resize, uid: u, managedFields: [{}], finalizers: [podwire.dev/launcher]}"
    assert read(TEXT.replace("{name: resize}", about) + "status: {phase: Failed}") == read(TEXT)


BOMB = "a: &a [x, x]\n" + "".join(
    f"{'a' * (n + 1)}: &{'a' * (n + 1)} [*{'a' * n}, *{'a' * n}]\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            TEXT.replace("size", "sise"),
            "line 7: spec.stages[0].array.sise: unknown key 'sise': did you mean 'size'?",
        ),
        (
            TEXT.replace("array: {size: 3, minSuccessRatio: 0.5}", "memoryFactor: 2"),
            "did you mean 'retry.memoryFactor'?",
        ),
        (
            TEXT.replace("size: 3", "size: 100001"),
            "line 7: spec.stages[0].array.size: expected a whole number <= 100000",
        ),
        (TEXT.replace("0.5", "nan"), "line 7: spec.stages[0].array.minSuccessRatio: expected"),
        (
            TEXT.replace("name: work", "name: Work"),
            "line 6: spec.stages[0].name: 'Work' is not a valid name",
        ),
        (
            TEXT.replace("é", "{{.index}}"),
            "line 13: spec.stages[0].template.spec.containers[0].args[0]: a value that",
        ),
        (
            TEXT + "---\n" + TEXT.replace("é", "'{{.x}}'"),
            "line 27: spec.stages[0].template.spec.containers[0].args[0]: unknown",
        ),
        (TEXT.replace("PodRun", "Job"), "line 2: kind: must be PodRun, not 'Job'"),
        (TEXT.replace("v1alpha1", "v1"), "line 1: apiVersion: must be podwire.dev/v1alpha1"),
        (TEXT.replace("é", "x" * 600_000), "line 4: spec: a PodRun may hold 512 KiB"),
        (TEXT.replace("é", "!!python/name:os.system ''"), "line 13: the tag"),
        (TEXT + "kind: PodRun", "line 14: 'kind' is given twice"),
        (TEXT.replace("  stages", "\tstages"), "line 5: not valid YAML"),
        (JSON[:-20], "not valid JSON"),
        (JSON.replace("resize", "\\ud800"), "is not valid Unicode"),
        ("# nothing", "holds no PodRun"),
        ("hello", "line 1: expected a mapping"),
        ("[" * 100_000, "nested more than 64 levels"),
        ("a: " + "[" * 70 + "]" * 70, "nested more than 64 levels"),
        ("a: &a [*a]", "no anchor &a is complete"),
        ("a: &a 1\nb: &a [*a, *a]", "levels deep"),
        (BOMB, "expands to more than"),
        ("{}" * 1001, "holds more than 1,000 PodRuns"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_wrong_file_is_refused_with_its_line_and_path(read, text, problem):
    with pytest.raises(BadInput) as refusal:
        read(text)
    assert problem in str(refusal.value)


def test_the_namespace_is_found_as_kubectl_finds_it(read, tmp_path):
    contexts = [{"name": name, "context": {"namespace": f"of-{name}"}} for name in "ab"]
    (tmp_path / "config").write_text(json.dumps({"current-context": "a", "contexts": contexts}))
    own = TEXT.replace("{name: resize}", "{name: resize, namespace: own}")

    def namespace(text=TEXT, given="", **more):
        settings = loading.from_mapping({"kubeconfig": str(tmp_path / "config"), **more})
        return read(text, namespace=given, settings=settings)[0].metadata.namespace

    assert read(TEXT)[0].metadata.namespace == "default"
    assert (namespace(), namespace(context="b")) == ("of-a", "of-b")
    assert namespace(watcher={"namespaces": ["set"]}) == "set"
    assert (namespace(own), namespace(given="flag")) == ("own", "flag")
    with pytest.raises(BadInput, match=r"line 3: metadata\.namespace: 'own' is not the one"):
        namespace(own, "flag")
