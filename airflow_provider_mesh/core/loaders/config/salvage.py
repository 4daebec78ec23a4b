"""Reads what can still be read of a config file that no longer loads."""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.loaders.config.from_text import ConfigReader
from airflow_provider_mesh.core.loaders.files import CONFIG_NAMES


def readable_targets(root: Path, reader: ConfigReader) -> Iterator[dict[str, Any]]:
    """Yields each mapping with a `type` from those blocks of the project's YAML config that load by themselves."""
    for name in (name for name in CONFIG_NAMES if not name.endswith(".py")):
        try:
            text = (root / name).read_text("utf-8-sig", errors="replace")
        except OSError:
            continue
        lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
        while lines:
            length, value = _longest_readable(_first_block(lines), reader)
            yield from _with_a_type(value)
            del lines[:length]


def _first_block(lines: list[str]) -> list[str]:
    """Returns the first line, and those that are indented under it."""
    depths = [len(line) - len(line.lstrip()) for line in lines]
    return lines[: next((index for index, depth in enumerate(depths) if index and depth <= depths[0]), len(lines))]


def _longest_readable(block: list[str], reader: ConfigReader) -> tuple[int, Any]:
    """Returns how many lines to pass over, and their value. A list's item may end early, at a line that is broken."""
    is_item = block[0].lstrip().startswith("- ")
    for length in range(len(block), 0, -1) if is_item else [len(block)]:
        with suppress(MeshError):
            text = textwrap.indent(textwrap.dedent("\n".join(block[:length])), "  ")
            return length, reader.read(f"block:\n{text}", "").value
    return 1, None


def _with_a_type(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and "type" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _with_a_type(item)
