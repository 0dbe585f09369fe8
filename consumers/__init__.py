"""Derives status from the `pod-events` log."""
