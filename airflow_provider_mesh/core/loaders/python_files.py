"""Finds the project's files that a Python file imports, without running it."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from airflow_provider_mesh.core.common.errors import Location, MeshError
from airflow_provider_mesh.core.loaders import files


def with_imports(root: Path, path: str) -> dict[str, str]:
    """Returns the text of a Python file and of each project file that it imports, directly or not, by path."""
    found: dict[str, str] = {}
    waiting = [path]
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path] = files.read_text(root, path)
            waiting += [imported for imported in _imported_paths(found[path], path) if (root / imported).is_file()]
    return dict(sorted(found.items()))


def importable(root: Path, paths: Iterable[str]) -> set[str]:
    """Returns every path, existing or not, that these files may import, directly or not. Broken ones import nothing."""
    found: set[str] = set()
    waiting = list(paths)
    while waiting:
        with suppress(MeshError, RecursionError):
            path = waiting.pop()
            new = set(_imported_paths(files.read_text(root, path), path)) - found
            found |= new
            waiting += new
    return found


def _imported_paths(text: str, path: str) -> Iterator[str]:
    """Yields every path that the file's imports could mean."""
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise MeshError(f"SyntaxError: {error.msg}", Location(path, error.lineno or 1)) from None
    package = list(PurePosixPath(path).parent.parts)
    modules = [package]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            modules += [[*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names]
    for parts in modules:
        for length in range(1, len(parts) + 1):
            yield "/".join(parts[:length]) + ".py"
            yield "/".join(parts[:length]) + "/__init__.py"
