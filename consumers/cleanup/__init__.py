"""The `cleanup` consumer: plans from the log, and deletes only after live checks."""
