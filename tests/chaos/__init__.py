"""The fault harness. docs/guarantees.md describes it; run it with `python -m tests.chaos`."""
