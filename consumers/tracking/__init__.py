"""Follows pods, owners and runs through the log. Every consumer is a view of this."""
