"""Trustworthy workflow status from what happens to Kubernetes pods."""
