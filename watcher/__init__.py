"""Turns the list/watch API into the `pod-events` log."""
