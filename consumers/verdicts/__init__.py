"""The pure rules: what the state of one pod means."""
