"""Unit tests: a model is run in memory on the rows that a YAML file gives."""
