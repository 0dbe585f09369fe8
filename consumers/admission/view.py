"""Wakes admission whenever a PodRun or one of its Workloads changes."""

from podwire.consumers.reconciling import WakingView


class AdmissionView(WakingView):
    name = "admission"
