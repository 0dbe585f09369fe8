"""The read-only page, and the JSON API under it."""
