"""The settings: their types, and how flags, variables and the file combine."""
