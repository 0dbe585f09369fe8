"""Makes a PodRun a Kueue job."""
