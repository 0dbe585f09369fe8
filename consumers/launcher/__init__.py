"""Runs PodRuns to their end."""
