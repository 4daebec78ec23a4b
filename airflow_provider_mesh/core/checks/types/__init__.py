"""Checks columns and types by having the warehouse bind each query."""
