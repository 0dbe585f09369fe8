"""Reads Kubernetes objects through engine profiles. The built-in ones are in `profiles.yaml`."""
