"""The shape of a project, which is all that parsing a DAG needs. It is cached by content, and needs no SQL parser."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from airflow_provider_mesh import __version__
from airflow_provider_mesh.core.common.digests import digest
from airflow_provider_mesh.core.common.errors import MeshError
from airflow_provider_mesh.core.common.secrets import names_a_secret
from airflow_provider_mesh.core.loaders import files

_FOLDERS = ("models", "audits", "macros", "signals", "external_models")
_KEPT_SECONDS = 86_400


class AuditShape(Struct, frozen=True, omit_defaults=True):
    label: str
    blocking: bool = True
    waits_for: tuple[str, ...] = ()
    """What it reads, if that includes a descendant of its model."""


class Node(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    kind: str = ""
    """Empty for a file that does not load."""
    builds: bool = True
    parents: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    audits: tuple[AuditShape, ...] = ()
    cron: tuple[str, str] | None = None
    """With its time zone."""
    unit: str = ""
    """Of its intervals. Empty if one batch gives all its rows."""
    path: str = ""
    display_name: str = ""
    owner: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    plain: bool = False


class Manifest(Struct, frozen=True, kw_only=True):
    project: str
    nodes: tuple[Node, ...] = ()
    """Parents first."""
    content: str = ""
    """A digest of the files that it was made from."""
    environment_variables: tuple[str, ...] = ()
    environment: str = ""
    """A digest of those variables' values."""


def read_manifest(root: Path, gateway: str | None, cache: Path) -> Manifest:
    """`cache` is a folder for this project alone. If the config does not load, the last good shape is returned."""
    content = _content_digest(root, gateway)
    file, last_good = cache / f"{content}.json", cache / "last-good"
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
    personal = Path(os.environ.get("SQLMESH_HOME") or Path.home() / ".sqlmesh")
    paths = [path for folder in _FOLDERS for path in files.find(root, folder, (".sql", ".py", ".yaml", ".yml"))]
    paths += [*files.CONFIG_NAMES, *files.EXTERNAL_NAMES, *(str(personal / name) for name in files.CONFIG_NAMES)]
    paths += [".env", *sorted(path.name for path in root.glob("*.py"))]
    overrides = sorted(item for item in os.environ.items() if item[0].startswith("SQLMESH__"))
    content = hashlib.sha256(repr((__version__, gateway, overrides, files.find(root, "seeds", ("",)))).encode())
    for path in paths:
        with contextlib.suppress(OSError), open(os.path.join(root, path), "rb", buffering=0) as file:  # noqa: PTH118, PTH123
            content.update(b"\0%b\0%b" % (os.fsencode(path), file.read(files.MAX_SOURCE_BYTES + 1)))
    return content.hexdigest()[:20]


def _environment_digest(names: Iterable[str]) -> str:
    return digest([name in os.environ if names_a_secret(name) else os.environ.get(name) for name in names])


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
