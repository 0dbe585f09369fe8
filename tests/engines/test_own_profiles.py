"""Profiles from the settings file. The examples are read from the manual, so they stay true."""

import json
import re
from pathlib import Path

import pytest
import yaml

from podwire.errors import BadInput
from podwire.settings import loading, profile
from tests import builders as b
from tests.engines.shapes import ending, judged, orphans, outcome, place, stopped
from tests.story import Story

MANUAL = (Path(__file__).parents[2] / "docs" / "engines.md").read_text()
LONGER_QUIET, FARM = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", MANUAL))


def render(state="Rendering", **spec):
    return b.resource("farm.example/v1", "Render", "film", spec=spec, status={"state": state})


def frame(state=None, labels=None, **fields):
    labels = {"farm.example/render": "film", "farm.example/pass": "light", **(labels or {})}
    containers = {"renderer": state or b.running(), "licence": b.running()}
    pod = b.pod("film-try1", labels=labels, containers=containers, **{"owner": render()} | fields)
    pod["spec"]["containers"][0]["env"] = [{"name": "FRAME", "value": "24"}]
    return pod


def farm_with(**owner_fields):
    [engine] = FARM["engines"]
    return {"engines": [engine | {"owners": [engine["owners"][0] | owner_fields]}]}


def test_the_manuals_engine_runs_from_a_settings_file(site, tmp_path):
    dump = tmp_path / "dump.json"
    dump.write_text(json.dumps({"kind": "List", "items": [render("Done"), frame(b.exited())]}))
    code, process = site.configure(**FARM).run("replay", dump, "-o", "json")
    last = {line["topic"]: line["value"] for line in map(json.loads, process.stdout.splitlines())}
    fields = ("engine", "run", "stage", "attempt", "index", "phase")
    assert code == 0
    assert [last["stage-status"][f] for f in fields] == [
        "farm",
        "film",
        "light",
        2,
        24,
        "Succeeded",
    ]
    assert [last["workflow-status"][f] for f in ("phase", "ended_by")] == ["Succeeded", "owner"]


def test_its_owner_gives_verdict_and_intent():
    assert ending(frame(), render("Broken"), **FARM).phase == "Failed"
    story = stopped(frame(), render(abort=True), **FARM)
    assert outcome(story.stage()) == ("Cancelled", "OwnerStopped")


def test_it_is_tried_before_the_built_in_ones():
    both = frame(labels={"podwire.dev/run": "other"})
    assert (judged(both).engine, judged(both, **FARM).engine) == ("podwire", "farm")


def test_a_conditions_status_need_not_be_quoted():
    settings = farm_with(states=[{"condition": "Ready", "status": False, "phase": "Failed"}])
    said = render() | {"status": {"conditions": [b.condition("Ready", "False")]}}
    assert ending(frame(), said, **settings).phase == "Failed"


@pytest.mark.parametrize(("direct", "expected"), [(True, ["film-try1"]), (False, [])])
def test_an_owner_that_a_label_names_leaves_orphans_only_if_it_is_direct(direct, expected):
    story = Story(**farm_with(name={"label": "farm.example/render"}, direct=direct))
    story.see(render()).see(frame(owner=None), 1).see(render(), 2, "DELETED")
    assert orphans(story.wait(200)) == expected


def test_a_changed_profile_keeps_its_other_fields():
    labels = {"kubernetes_executor": "True", "dag_id": "d", "run_id": "r", "task_id": "t"}
    pod = b.pod(labels=labels, containers={"base": b.exited(), "logs": b.running()})
    story = Story(**LONGER_QUIET).see(pod, 11)
    assert place(pod, **LONGER_QUIET) == place(pod)
    assert story.wait(3600).endings() == []
    assert story.wait(3620).endings() == [("Succeeded", "quiet")]


def test_a_changed_profile_keeps_its_place_in_the_order():
    pod = b.pod(labels={"prefect.io/flow-run-id": "f", "job-name": "j"})
    assert judged(pod, engines=[{"name": "job", "quiet": "1m"}]).engine == "prefect"


OWNER = "run: {label: a}\n    owners: [{api_version: a/v1, kind: A, plural: as, "


@pytest.mark.parametrize(
    ("fields", "line", "says"),
    [
        ("stage: {label: a}", 2, "run"),
        ("run: {lable: a}", 3, "did you mean 'label'"),
        ("run: {label: a, annotation: b}", 3, "exactly one"),
        ("run: {label: a, pattern: '('}", 3, "not an RE2"),
        ("run: {env: SECRET}", 2, "env may only give an attempt or an index"),
        ("run: {label: a}\n    index: {env: N, pattern: x}", 4, "whole number"),
        ("run: {label: a}\n    index: {join: [{env: N}]}", 4, "whole number"),
        (OWNER + "states: [{phase: Failed}]}]", 4, "would always apply"),
        (OWNER + "message: state.message}]", 4, "must start with spec, status or outputs"),
    ],
)
def test_a_faulty_profile_is_refused_with_its_line(tmp_path, fields, line, says):
    file = tmp_path / "settings.yaml"
    file.write_text(f"engines:\n  - name: own\n    {fields}\n")
    with pytest.raises(BadInput, match=f"line {line}: .*{says}"):
        loading.load(str(file))


def test_the_manual_names_every_profile_and_every_field():
    shapes = (profile.Profile, profile.Source, profile.OwnerKind, profile.OwnerState)
    names = [name for shape in shapes for name in shape.__struct_fields__]
    names += [engine.name for engine in loading.from_mapping({}).engines]
    first_cells = " ".join(re.findall(r"(?m)^\| ([^|]*)\|", MANUAL))
    assert [name for name in names if f"`{name}`" not in first_cells] == []
