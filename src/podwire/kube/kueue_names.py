"""What the watcher, admission and the doctor all call Kueue's things."""

from podwire.kube.resources import Resource

GROUP = "kueue.x-k8s.io"
V1BETA1 = f"{GROUP}/v1beta1"
# The preferred one comes first.
VERSIONS = (f"{GROUP}/v1beta2", V1BETA1)
WORKLOADS = tuple(Resource(version, "workloads") for version in VERSIONS)

FINALIZER = f"{GROUP}/resource-in-use"
# On each Workload that podwire makes. It stands for the job's kind and name, so that the job's
# Workloads are found when it is gone.
JOB_LABEL = "podwire.dev/job"
