"""Queues PodRuns through Kueue."""
