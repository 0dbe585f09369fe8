"""The public surface, read from the code: the source of docs/interface.md and of its guard."""
