"""Keeps each project's manifest on disk, by the content of its files, so that parsing a DAG loads no SQL parser."""

import contextlib
import hashlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.secrets import is_secret_setting
from airflow_provider_mesh.core.loaders import files
from airflow_provider_mesh.core.loaders.manifest import Manifest
from airflow_provider_mesh.core.loaders.registry import loader_for
from airflow_provider_mesh.core.render.python.environment import EVERY_VARIABLE
from airflow_provider_mesh.version import __version__

# Runs that are under way keep the digest of their files, so it stays the same from release to release.
_DIGEST_FORMAT = "0.1.0"
_KEPT_SECONDS = 86_400


def read_manifest(root: Path, gateway: str | None, cache: Path) -> Manifest:
    """Returns a project's manifest, from the cache if it is current, or the last good one if the config is broken.

    `cache` is a folder for this project alone.
    """
    content = _content_digest(root, gateway)
    file, last_good = cache / f"{__version__}-{content}.json", cache / "last-good"
    if (cached := _read(file)) and cached.environment == _environment_digest(cached.environment_variables):
        return cached
    from airflow_provider_mesh.core.loaders.manifest_maker import make_manifest

    earlier = _read(last_good) or Manifest(project=root.name)
    try:
        made = make_manifest(root, gateway, earlier)
    except MeshError:
        return replace(earlier, content=content)
    made = replace(made, content=content, environment=_environment_digest(made.environment_variables))
    with contextlib.suppress(OSError):
        _write(made, file, last_good)
    return made


def _content_digest(root: Path, gateway: str | None) -> str:
    inputs = loader_for(root).inputs(root)
    variables = [(name, os.environ.get(name)) for name in inputs.variables]
    content = hashlib.sha256(repr((_DIGEST_FORMAT, gateway, variables, inputs.listed)).encode())
    for path in inputs.files:
        with contextlib.suppress(OSError), open(os.path.join(root, path), "rb", buffering=0) as file:  # noqa: PTH118, PTH123
            content.update(b"\0%b\0%b" % (os.fsencode(path), file.read(files.MAX_SOURCE_BYTES + 1)))
    return content.hexdigest()[:20]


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
