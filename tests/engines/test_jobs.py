"""Jobs, and the engines that run their work as Jobs."""

import pytest

from podwire.schemas import status
from tests import builders as b
from tests.engines.shapes import deleted, ending, judged, orphans, outcome, place, stopped
from tests.story import Story

BATCH = "batch.kubernetes.io/"
FAILED = {"phase": "Failed", "containers": {"main": b.exited(1)}}
SUCCEEDED = {"phase": "Succeeded", "containers": {"main": b.exited()}}
COMPLETE = b.condition("Complete", at=29)


def job(*conditions, name="job", labels=None, uid=None, created=0, **spec):
    template = {"metadata": {"labels": {BATCH + "job-name": name, **(labels or {})}}}
    made = b.job(name, *conditions, spec={"template": template, **spec}, uid=uid, created=created)
    made["status"]["startTime"] = b.stamp(0)
    return made


def pod(name="job-abcde", of=None, **fields):
    of = of or job()
    labels = of["spec"]["template"]["metadata"]["labels"]
    return b.pod(name, **{"labels": labels, "owner": of} | fields)


class TestJob:
    @pytest.mark.parametrize(
        "fields",
        [
            {},
            {"owner": None},
            {"owner": None, "labels": {"job-name": "job"}},
            {"labels": {"app": "chosen-by-a-manual-selector"}},
        ],
    )
    def test_a_pod_is_known_by_its_reference_or_by_either_label(self, fields):
        assert place(pod(**fields)) == ("job", "job", "job", 1, None)
        assert ending(pod(**fields, **SUCCEEDED), job(COMPLETE)).ended_by == "owner"

    def test_a_job_of_another_api_group_is_not_one(self):
        volcano = b.resource("batch.volcano.sh/v1alpha1", "Job", "job")
        assert judged(b.pod(labels={}, owner=volcano)).engine == "pod"

    def test_each_job_of_a_cron_job_is_a_run(self):
        story, cron = Story(), b.resource("batch/v1", "CronJob", "nightly")
        for name in ("nightly-100", "nightly-200"):
            made = job(COMPLETE, name=name)
            made["metadata"]["ownerReferences"] = [b.reference_to(cron)]
            story.see(pod(f"{name}-a", made, **SUCCEEDED), 30).see(made, 30)
        ended = [(run.run, run.epoch) for run in story.of(status.WorkflowStatus) if run.ended_by]
        assert ended == [("nightly-100", 1), ("nightly-200", 1)]

    def test_an_indexed_job_gives_index_and_attempt(self):
        annotations = {BATCH + "job-completion-index": "0", BATCH + "job-index-failure-count": "2"}
        assert place(pod(annotations=annotations))[3:] == (3, 0)

    def test_attempts_are_otherwise_counted_for_each_index(self):
        story = Story()
        for name, index, fields in (("a", "0", FAILED), ("b", "1", {}), ("c", "0", {})):
            story.see(pod(name, annotations={BATCH + "job-completion-index": index}, **fields), 20)
        assert [story.stage(name).attempt for name in "abc"] == [1, 1, 2]

    def test_of_parallel_pods_only_a_replacement_is_a_retry(self):
        story = Story().see(pod("a")).see(pod("b")).see(pod("a", **FAILED), 11)
        story.see(pod("c", created=12), 12).see(pod("d", created=13), 13)
        assert [story.stage(name).attempt for name in "abcd"] == [1, 1, 2, 1]

    @pytest.mark.parametrize(
        ("conditions", "phase", "code"),
        [
            ([], "Running", None),
            ([b.condition("Failed", "False")], "Running", None),
            ([b.condition("FailureTarget")], "Running", None),
            ([b.condition("Suspended")], "Running", None),
            ([COMPLETE], "Succeeded", None),
            ([b.condition("Failed", reason="BackoffLimitExceeded")], "Failed", "NonZeroExit"),
            ([b.condition("Failed", reason="DeadlineExceeded")], "Failed", "DeadlineExceeded"),
        ],
    )
    def test_a_failed_pod_is_not_a_failed_job(self, conditions, phase, code):
        run = ending(pod(**FAILED), job(*conditions))
        assert (run.phase, run.failure and run.failure.code) == (phase, code)

    @pytest.mark.parametrize("fields", [{}, {"owner": None}], ids=["referenced", "unreferenced"])
    @pytest.mark.parametrize(
        ("said", "expected"),
        [
            (job(), ("Failed", "PodDeleted")),
            (job(suspend=True), ("Cancelled", "OwnerSuspended")),
            (job(b.condition("Suspended")), ("Cancelled", "OwnerSuspended")),
            (job(b.condition("Suspended", "False"), suspend=False), ("Failed", "PodDeleted")),
            (deleted(job(), 29), ("Cancelled", "OwnerDeleted")),
            (job(b.condition("SuccessCriteriaMet", at=29)), ("Cancelled", "RunOver")),
            (job(b.condition("FailureTarget", at=29)), ("Cancelled", "RunOver")),
            (job(activeDeadlineSeconds=30), ("Failed", "DeadlineExceeded")),
            (job(activeDeadlineSeconds=300), ("Failed", "PodDeleted")),
            (
                job(b.condition("FailureTarget", reason="DeadlineExceeded")),
                ("Failed", "DeadlineExceeded"),
            ),
        ],
    )
    def test_the_job_says_why_a_pod_was_deleted(self, said, expected, fields):
        assert outcome(stopped(pod(**fields), said).stage()) == expected

    def test_a_pod_that_was_released_from_its_job_is_no_orphan(self):
        story = Story().see(job()).see(pod(), 1).see(pod(owner=None), 2).see(job(), 3, "DELETED")
        assert orphans(story.wait(200)) == []

    @pytest.mark.parametrize("odd", [None, "text", 7, [None], {"conditions": [7, {"type": []}]}])
    def test_a_job_that_is_not_shaped_like_one_says_nothing(self, odd):
        assert ending(pod(), job() | {"spec": odd, "status": odd}).phase == "Running"


class TestPodwireLabels:
    LABELS = {"podwire.dev/run": "etl", "podwire.dev/stage": "load"}

    def test_labels_give_run_stage_attempt_and_index(self):
        labels = self.LABELS | {"podwire.dev/attempt": "2", "podwire.dev/index": "0"}
        assert place(b.pod(labels=labels)) == ("podwire", "etl", "load", 2, 0)

    @pytest.mark.parametrize("odd", ["", "two", "-1", "1.5", "٣", "9" * 30])
    def test_what_is_no_number_is_left_out(self, odd):
        labels = self.LABELS | {"podwire.dev/attempt": odd, "podwire.dev/index": odd}
        assert place(b.pod(labels=labels))[3:] == (1, None)

    def test_a_job_with_these_labels_is_one_stage_of_the_run(self):
        made = job(labels=self.LABELS)
        indexed = pod(of=made, annotations={BATCH + "job-completion-index": "4"})
        assert place(indexed) == ("podwire", "etl", "load", 1, 4)
        assert ending(indexed, job(COMPLETE, labels=self.LABELS)).phase == "Running"
        story = stopped(indexed, job(labels=self.LABELS, suspend=True))
        assert outcome(story.stage()) == ("Cancelled", "OwnerSuspended")


class TestBarePod:
    def test_it_is_a_run_of_one_stage_that_ends_with_it(self):
        bare = b.pod("once", labels={}, **FAILED)
        assert place(bare) == ("pod", "once", "once", 1, None)
        assert Story().see(bare, 11).wait(20).endings() == [("Failed", "stages")]


class TestPrefect:
    LABELS = {"prefect.io/flow-run-id": "f-1", "prefect.io/flow-name": "etl"}

    def test_the_flow_run_is_the_run_and_prefect_job_decides(self):
        containers = {"prefect-job": b.exited(), "logs": b.running()}
        flow = pod(of=job(labels=self.LABELS), containers=containers)
        assert place(flow) == ("prefect", "f-1", "etl", 1, None)
        assert judged(flow).phase == "Succeeded"

    @pytest.mark.parametrize(
        "said",
        [job(COMPLETE, labels=LABELS), b.job("job", COMPLETE, metadata={"labels": LABELS})],
        ids=["whole", "without-its-template"],
    )
    def test_its_job_ends_the_run(self, said):
        run = ending(pod(of=job(labels=self.LABELS), **SUCCEEDED), said)
        assert (run.engine, run.phase) == ("prefect", "Succeeded")

    def test_old_releases_label_only_the_job_which_is_then_a_plain_one(self):
        said = job(COMPLETE)
        said["metadata"]["labels"] = self.LABELS
        run = ending(pod(**SUCCEEDED), said)
        assert (run.engine, run.phase) == ("job", "Succeeded")

    def test_cancelling_deletes_the_job(self):
        made = job(labels=self.LABELS)
        story = stopped(pod(of=made), deleted(made, 29)).see(made, 41, "DELETED").wait(50)
        assert outcome(story.stage()) == ("Cancelled", "OwnerDeleted")
        assert story.endings() == [("Cancelled", "owner")]

    def test_a_rescheduled_flow_run_is_the_next_epoch(self):
        first = job(b.condition("Failed", at=11), labels=self.LABELS)
        second = job(name="again", labels=self.LABELS, created=20)
        story = Story().see(pod(of=first, **FAILED), 11).see(first, 11).see(second, 20)
        story.see(pod("again-a", second, created=20), 21).see(first, 22, "DELETED").wait(30)
        assert story.endings() == [("Failed", "owner")]
        assert (story.run().epoch, story.run().phase) == (2, "Running")


class TestDagster:
    RUN = "0b1c2d3e-0000-4000-8000-123456789012"
    STEP = "dagster-step-" + "0123456789" * 3 + "12"
    WORKER = {"dagster/run-id": RUN}
    OP = WORKER | {"dagster/op": "load"}

    @pytest.mark.parametrize("read_from", ["reference", BATCH + "job-name", "job-name"])
    @pytest.mark.parametrize(
        ("name", "labels", "stage", "attempt"),
        [
            (f"dagster-run-{RUN}", WORKER, "run-worker", 1),
            (f"dagster-run-{RUN}-2", WORKER, "run-worker", 3),
            (STEP, OP, "load", 1),
            (f"{STEP}-1", OP, "load", 2),
            (STEP.removeprefix("dagster-step-") + "-1", OP, "load", 2),
            ("a-users-name-2024", OP, "load", 1),
        ],
    )
    def test_the_jobs_name_gives_the_attempt(self, name, labels, stage, attempt, read_from):
        if read_from == "reference":
            seen = b.pod(labels=labels, owner=job(name=name))
        else:
            seen = b.pod(labels=labels | {read_from: name})
        assert place(seen) == ("dagster", self.RUN, stage, attempt, None)

    def test_the_container_named_dagster_decides(self):
        containers = {"dagster": b.exited(1), "logs": b.running()}
        assert judged(b.pod(labels=self.OP, containers=containers)).phase == "Failed"

    @pytest.mark.parametrize(
        ("labels", "phase"),
        [
            (WORKER, "Succeeded"),
            (OP, "Running"),
            (WORKER | {"app.kubernetes.io/component": "step_worker"}, "Running"),
        ],
    )
    def test_only_the_run_workers_job_ends_the_run(self, labels, phase):
        done = job(COMPLETE, labels=labels)
        assert ending(pod(of=done, **SUCCEEDED), done).phase == phase

    def test_deleting_the_run_workers_job_cancels_the_steps(self):
        step = pod(of=job(name=self.STEP, labels=self.OP))
        story = stopped(step, deleted(job(name="worker", labels=self.WORKER), 29))
        assert outcome(story.stage()) == ("Cancelled", "OwnerDeleted")


def test_a_job_whose_uid_was_left_out_of_the_recording_makes_no_orphan():
    abridged = job()
    del abridged["metadata"]["uid"]

    story = Story().see(abridged).see(pod()).wait(3600)

    assert (story.stage().phase, story.of(status.Cleanup)) == ("Running", [])
