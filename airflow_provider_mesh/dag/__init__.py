"""Builds a project's tasks, and translates between a DAG run and the engine."""
