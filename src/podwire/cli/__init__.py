"""The `podwire` command. Each command imports what it needs, so that `--help` stays quick."""
