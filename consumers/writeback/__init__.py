"""The `writeback` consumer: writes stage status and outputs into Cyclone WorkflowRuns."""
