"""Finds or installs the programs that the tests start: `python -m tests.programs postgres chromium`.

What is missing goes into `.servers/NAME`. No system package is installed, and root is not needed.
"""

import os
import shlex
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

SERVERS = Path(os.environ.get("SERVERS") or Path(__file__).parents[1] / ".servers").resolve()
# Root runs Postgres as `nobody`, who cannot enter a clone in root's home.
PUBLIC_SERVERS = Path("/var/cache/airflow-provider-mesh")
ARCHITECTURE = sysconfig.get_config_var("MULTIARCH")
CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome", "Google Chrome")


def find_postgres() -> Path | None:
    """Returns the folder of Postgres's server programs: ours, those on the PATH, or Debian's, which are not on it."""
    folders = [SERVERS / "postgres/bin", *map(Path, os.get_exec_path()), *_debian_postgres(Path("/"))]
    # Homebrew's libpq has initdb, and no server.
    complete = (folder for folder in folders if (folder / "initdb").exists() and (folder / "postgres").exists())
    return next(map(Path.resolve, complete), None)


def provide_postgres() -> None:
    """Installs Postgres if there is none: conda-forge's, or else Debian's."""
    if find_postgres():
        return
    link = SERVERS / "postgres"
    folder = link if os.geteuid() != 0 or _anyone_may_enter(SERVERS) else PUBLIC_SERVERS / "postgres"
    if _conda():
        _create_conda_environment(folder, ["postgresql"])
    elif shutil.which("apt-get"):
        root = _unpack_debian_packages(folder, ["postgresql"])
        for name in ("initdb", "pg_ctl", "postgres"):
            _write_launcher(folder / "bin" / name, _debian_postgres(root)[0] / name, _library_path(root))
    else:
        sys.exit("The tests need Postgres. Put its initdb on the PATH, or install micromamba, which can fetch it.")
    if folder != link:
        link.unlink(missing_ok=True)
        link.symlink_to(folder)


def provide_chromium() -> None:
    """Links to the installed Chromium or Chrome. If there is none it installs Debian's, or else Playwright's."""
    folder = SERVERS / "chromium"
    launcher = folder / "bin/chromium"
    if shutil.which(launcher) or shutil.which("chromium"):
        return
    path = os.pathsep.join([*os.get_exec_path(), "/Applications/Google Chrome.app/Contents/MacOS"])
    if installed := next(filter(None, (shutil.which(name, path=path) for name in CHROMIUM_NAMES)), None):
        _write_launcher(launcher, Path(installed), {})
    # Ubuntu has apt too, but its Chromium is a snap.
    elif shutil.which("apt-get") and "ID=debian" in Path("/etc/os-release").read_text().splitlines():
        root = _unpack_debian_packages(folder, ["chromium", "fonts-dejavu-core", "libatomic1"])
        fonts = root / "fonts.conf"
        fonts.write_text(
            '<fontconfig><dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir>'
            '<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
        )
        env = _library_path(root) | {"FONTCONFIG_FILE": str(fonts)}
        _write_launcher(launcher, root / "usr/lib/chromium/chromium", env)
        (folder / "lib").unlink(missing_ok=True)
        (folder / "lib").symlink_to(root / "usr/lib" / ARCHITECTURE)
    else:
        _run(sys.executable, "-m", "playwright", "install", "chromium")


def provide_distributed() -> None:
    """Installs Trino, Redis, Compose and a recent git from conda-forge."""
    folder = SERVERS / "distributed"
    if (folder / "bin/trino-server").exists():
        return
    if not _conda():
        sys.exit("These tests need Trino, which comes from conda-forge. Install micromamba, mamba or conda first.")
    _create_conda_environment(folder, ["trino-server=434", "redis-server", "docker-compose", "git"])


def _debian_postgres(root: Path) -> list[Path]:
    return sorted(root.glob("usr/lib/postgresql/*/bin"), reverse=True)


def _anyone_may_enter(folder: Path) -> bool:
    return all(parent.stat().st_mode & stat.S_IXOTH for parent in (folder, *folder.parents))


def _conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _create_conda_environment(folder: Path, packages: list[str]) -> None:
    print(f"Installing {', '.join(packages)} from conda-forge into {folder}...", flush=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    _run(_conda(), "create", "--yes", "--quiet", "--prefix", folder, *channel, *packages)


def _unpack_debian_packages(folder: Path, packages: list[str]) -> Path:
    """Unpacks the packages and the dependencies that the system lacks, and returns their root. No script runs."""
    print(f"Unpacking {', '.join(packages)} from the system's package sources into {folder}...", flush=True)
    root = folder / "packages"
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("lists", "archives"):
            Path(scratch, name, "partial").mkdir(parents=True)
        # As root, apt downloads as a user of its own.
        Path(scratch).chmod(0o755)
        settings = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=true"]
        apt = ["apt-get", "-qq", *(f"--option={setting}" for setting in settings)]
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
        for package in Path(scratch).glob("archives/*.deb"):
            _run("dpkg-deb", "--extract", package, root)
    return root


def _library_path(root: Path) -> dict[str, str]:
    folders = [f"usr/lib/{ARCHITECTURE}", f"lib/{ARCHITECTURE}", f"usr/lib/{ARCHITECTURE}/pulseaudio"]
    return {"LD_LIBRARY_PATH": os.pathsep.join(str(root / folder) for folder in folders)}


def _write_launcher(launcher: Path, program: Path, env: Mapping[str, str]) -> None:
    command = shlex.join(["env", *map("=".join, env.items()), str(program)])
    launcher.parent.mkdir(parents=True, exist_ok=True)
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o755)


def _run(*arguments: object) -> None:
    command = list(map(str, arguments))
    if subprocess.run(command).returncode:
        sys.exit(f"This failed: {shlex.join(command)}")


def main(names: Iterable[str]) -> None:
    """Provides each of the named programs."""
    providers = {"postgres": provide_postgres, "chromium": provide_chromium, "distributed": provide_distributed}
    SERVERS.mkdir(parents=True, exist_ok=True)
    for name in names:
        providers[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
