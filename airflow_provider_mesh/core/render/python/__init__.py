"""Imports and runs a project's own Python."""
