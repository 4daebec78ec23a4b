"""Finds and reads a project's files. Nothing here needs a SQL parser, so a DAG's parse can use it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from airflow_provider_mesh.core.common.errors import Location, MeshError, located

CONFIG_NAMES = ("config.yaml", "config.yml", "sqlmesh.yaml", "sqlmesh.yml", "config.py")
EXTERNAL_NAMES = ("external_models.yaml", "external_models.yml", "schema.yaml")
UNEXPECTED = "the file could not be understood"
MAX_SOURCE_BYTES = 2_000_000
MAX_SEED_BYTES = 200_000_000


def find(root: Path, folder: str, suffixes: tuple[str, ...], ignored: Iterable[str] = ()) -> list[str]:
    """Returns a folder's files as sorted paths from the root. Hidden ones, such as an editor's, are passed over."""
    found, visited = [], set()
    for parent, folders, files in os.walk(root / folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        prefix = Path(parent).relative_to(root).as_posix()
        found += [f"{prefix}/{name}" for name in files if name.lower().endswith(suffixes) and not name.startswith(".")]
    for pattern in ignored:
        found = [path for path in found if not PurePosixPath(path).match(pattern)]
        found = sorted(set(found) - {path.relative_to(root).as_posix() for path in root.glob(pattern.lstrip("/"))})
    return sorted(found)


@contextmanager
def blamed(path: str) -> Iterator[None]:
    """Turns any error inside the block into a `MeshError` of this file, so that it cannot stop the others."""
    with located(Location(path)):
        try:
            yield
        except MeshError:
            raise
        except RecursionError:
            raise MeshError("the file is nested too deeply. Move the inner parts into CTEs or other models.") from None
        except Exception as error:
            raise MeshError(f"{UNEXPECTED}: {type(error).__name__}: {error}") from error


def read_bytes(root: Path, path: str, limit: int = MAX_SOURCE_BYTES) -> bytes:
    """Returns a file's content, unless it is larger than the limit."""
    try:
        if (root / path).stat().st_size > limit:
            raise MeshError(f"the file is larger than {limit // 1_000_000} MB, which is the limit.", Location(path))
        return (root / path).read_bytes()
    except OSError as error:
        raise MeshError(f"cannot read the file: {error.strerror}.", Location(path)) from None


def decode(content: bytes, path: str, encoding: str = "utf-8") -> str:
    """Returns a file's content as text, with Unix line ends and no byte order mark."""
    try:
        text = content.decode(encoding).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        at = Location(path, content.count(b"\n", 0, error.start) + 1)
        raise MeshError(f"the file's encoding is not {encoding.upper()}. Save it as UTF-8.", at) from None
    except LookupError:
        raise MeshError(f"'{encoding}' is not an encoding.", Location(path)) from None
    if "\0" in text:
        raise MeshError("the file holds NUL bytes, as UTF-16 does. Save it as UTF-8.", Location(path))
    return text


def read_text(root: Path, path: str) -> str:
    """Returns the text of a UTF-8 file."""
    return decode(read_bytes(root, path), path)
