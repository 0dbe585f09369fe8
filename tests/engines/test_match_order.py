import pytest

from tests import builders as b
from tests.engines.shapes import judged

LABELS = {
    "podwire": {"podwire.dev/run": "r"},
    "tekton": {"tekton.dev/taskRun": "r"},
    "argo": {"workflows.argoproj.io/workflow": "r"},
    "spark": {"spark-role": "driver", "spark-app-selector": "r"},
    "flyte": {"execution-id": "r", "node-id": "n0"},
    "airflow": {"kubernetes_pod_operator": "True", "dag_id": "d", "run_id": "r"},
    "prefect": {"prefect.io/flow-run-id": "r"},
    "dagster": {"dagster/run-id": "r"},
    "job": {"job-name": "r"},
}


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ("podwire", "argo"),
        ("podwire", "job"),
        ("tekton", "argo"),
        ("tekton", "job"),
        ("argo", "spark"),
        ("spark", "flyte"),
        ("spark", "airflow"),
        ("flyte", "job"),
        ("airflow", "job"),
        ("prefect", "job"),
        ("dagster", "job"),
    ],
)
def test_a_pod_with_two_engines_labels_goes_to_the_one_that_runs_it(winner, loser):
    assert judged(b.pod(labels=LABELS[loser])).engine == loser
    assert judged(b.pod(labels=LABELS[loser] | LABELS[winner])).engine == winner


@pytest.mark.parametrize("labels", [{"spark-role": "driver"}, {"podwire.dev/run": ""}])
def test_a_profile_that_cannot_read_the_run_leaves_the_pod_to_the_next(labels):
    assert judged(b.pod(labels=labels | LABELS["job"])).engine == "job"
