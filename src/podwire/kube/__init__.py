"""The Kubernetes API. Only `connection` imports the official client, which is slow to load."""
