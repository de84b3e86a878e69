"""The config: its schema, and reading and writing it."""
