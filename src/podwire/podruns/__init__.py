"""PodRuns: their checks, the pods and Services that they stand for, and their requests."""
