"""Reads a project's folder into a `Project`. Each format of project is one `Loader`."""
