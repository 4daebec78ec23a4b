"""Keeps each project's manifest on disk, by the content of its files, so that parsing a DAG loads no SQL parser."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.secrets import is_secret_setting
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.base import Inputs
from airflow_provider_mesh.core.loaders.checkouts import folder_name
from airflow_provider_mesh.core.loaders.manifest import Manifest
from airflow_provider_mesh.core.loaders.python_files import importable
from airflow_provider_mesh.core.loaders.registry import loader_for
from airflow_provider_mesh.core.render.python.environment import EVERY_VARIABLE
from airflow_provider_mesh.version import __version__

# Runs that are under way keep the digest of their files, so it stays the same from release to release.
_DIGEST_FORMAT = "0.1.0"
_KEPT_SECONDS = 86_400
_TRUSTED_SECONDS = 300


def read_manifest(root: Path, gateway: str | None, cache: Path) -> Manifest:
    """Returns a project's manifest, from the cache if it is current, or the last good one if the config is broken.

    `cache` is a folder for this project alone.
    """
    inputs = loader_for(root).inputs(root)
    key = _inputs_digest(root, gateway, inputs)
    file, last_good = cache / f"{__version__}-{key}.json", cache / "last-good"
    if (cached := _read(file)) and _is_current(cached, root, key):
        return cached
    from airflow_provider_mesh.core.loaders.manifest_maker import make_manifest

    # Other files at the top, such as the DAG's own, run only if they are imported.
    python = [path for path in inputs.files if path.endswith(".py") and ("/" in path or path in files.CONFIG_NAMES)]
    python = [path for path in python if (root / path).is_file()]
    imports = tuple(sorted(importable(root, python) - {*inputs.files}))
    content = _content_digest(root, key, imports)
    earlier = _read(last_good) or Manifest(project=folder_name(root))
    try:
        made = make_manifest(root, gateway, earlier)
    except MeshError:
        return replace(earlier, content=content)
    # Python may read anything, and a broken model may lack a library or a file that is not among the inputs.
    may_go_stale = python or not all(node.kind for node in made.nodes)
    made = replace(
        made,
        content=content,
        imports=imports,
        expires_at=time.time() + _TRUSTED_SECONDS if may_go_stale else None,
        environment=_environment_digest(made.environment_variables),
    )
    with contextlib.suppress(OSError):
        _write(made, file, last_good)
    return made


def _is_current(manifest: Manifest, root: Path, key: str) -> bool:
    return (
        (manifest.expires_at is None or time.time() < manifest.expires_at)
        and manifest.content == _content_digest(root, key, manifest.imports)
        and manifest.environment == _environment_digest(manifest.environment_variables)
    )


def _inputs_digest(root: Path, gateway: str | None, inputs: Inputs) -> str:
    variables = [(name, os.environ.get(name)) for name in inputs.variables]
    return _digest(repr((_DIGEST_FORMAT, gateway, variables, inputs.listed)), _contents(root, inputs.files))


def _content_digest(root: Path, key: str, imports: Sequence[str]) -> str:
    """Returns the digest of the inputs and of the helpers that they import. Without helpers, that is `key` itself."""
    helpers = list(_contents(root, imports))
    return _digest(key, helpers) if helpers else key


def _digest(header: str, contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join([header.encode(), *contents])).hexdigest()[:20]


def _contents(root: Path, paths: Iterable[str]) -> Iterator[bytes]:
    """Yields the path and content of each file that exists."""
    for path in paths:
        with contextlib.suppress(OSError), open(os.path.join(root, path), "rb", buffering=0) as file:  # noqa: PTH118, PTH123
            yield b"\0%b\0%b" % (os.fsencode(path), file.read(files.MAX_SOURCE_BYTES + 1))


def _environment_digest(names: Sequence[str]) -> str:
    if EVERY_VARIABLE in names:
        names = sorted(os.environ)
    return digest([(name, name in os.environ if is_secret_setting(name) else os.environ.get(name)) for name in names])


def _read(file: Path) -> Manifest | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Manifest)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _write(manifest: Manifest, *targets: Path) -> None:
    folder = targets[0].parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for target in targets:
        draft = folder / f"{os.getpid()}.part"
        draft.write_bytes(msgspec.json.encode(manifest))
        draft.replace(target)
    for old in folder.glob("*.json"):
        if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
            old.unlink()
