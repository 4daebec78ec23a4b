"""Finds what other packages add."""


def entry_points(group: str) -> dict[str, str]:
    """Returns the `module:attribute` that each name in an entry point group stands for."""
    from importlib import metadata  # Slow to import, and seldom needed.

    return {entry.name: entry.value for entry in metadata.entry_points(group=group)}
