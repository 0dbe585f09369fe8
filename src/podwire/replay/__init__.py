"""Runs the pipeline over history, from a file or from the log. It takes no action."""
