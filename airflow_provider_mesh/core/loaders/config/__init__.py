"""Reads a project's config."""
