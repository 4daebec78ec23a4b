"""Answers questions about a project or an environment, as plain data."""
