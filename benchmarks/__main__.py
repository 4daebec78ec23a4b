"""Measures this provider beside its peers, and prints a Markdown table."""

import argparse
import shutil
import signal
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from benchmarks import table
from benchmarks.environments import REPOSITORY, REQUIREMENTS, Environment
from benchmarks.groups import breadth, cli, large, parse, scheduled
from benchmarks.results import BenchmarkError, progress
from benchmarks.settings import SMALL, Settings, Sizes

GROUPS = {
    "run": (scheduled.measure, ("mesh", "cosmos", "generator")),
    "backfill": (scheduled.measure, ("mesh", "cosmos")),
    "parse": (parse.measure, ("mesh", "cosmos", "generator")),
    "large": (large.measure, ("mesh", "sqlmesh")),
    "cli": (cli.measure, ("mesh", "sqlmesh")),
    "breadth": (breadth.measure, ("mesh", "sqlmesh")),
    "growth": (breadth.measure_growth, ("mesh",)),
}


def read_arguments() -> tuple[Settings, bool]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--work", type=Path, default=REPOSITORY / ".bench", help="where environments and logs go")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to see that everything works")
    parser.add_argument("--without", action="append", default=[], choices=REQUIREMENTS, help="leave out a tool")
    parser.add_argument("--timeout", type=float, default=400, help="seconds that one measurement may take")
    parser.add_argument("--install-only", action="store_true", help="install the tools, and stop")
    given = parser.parse_args()
    if unknown := set(given.groups) - GROUPS.keys():
        parser.error(f"no group is named {min(unknown)}. Choose from {', '.join(GROUPS)}.")
    sizes, groups = SMALL if given.small else Sizes(), tuple(given.groups or GROUPS)
    return Settings(given.work.resolve(), sizes, groups, tuple(given.without), given.timeout), given.install_only


def install(settings: Settings) -> list[Environment]:
    needed = {name for group in settings.groups for name in GROUPS[group][1]} - set(settings.without)
    environments = [Environment(settings.work, name) for name in REQUIREMENTS if name in needed]
    for environment in environments:
        try:
            environment.install()
        except BenchmarkError as error:
            progress(f"{error}, so its cells will fail")
    return environments


def report(settings: Settings, environments: list[Environment]) -> bool:
    """Whether every cell has a result."""
    file, complete = settings.work / "results.md", True
    with file.open("w") as kept:

        def show(lines: Iterable[str]) -> None:
            for line in lines:
                print(line, flush=True)
                print(line, file=kept, flush=True)

        show([*table.machine(environments), "", *table.HEADER])
        for measure in dict.fromkeys(GROUPS[group][0] for group in settings.groups):
            try:
                for results in measure(settings):
                    show(table.rows(results))
                    complete &= not results.failed
            except Exception:
                traceback.print_exc()
                complete = False
    progress(f"the table is in {file}")
    return complete


def main() -> int:
    # So that the services are stopped, as they are after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings, install_only = read_arguments()
    environments = install(settings)
    if install_only:
        return 0
    shutil.rmtree(settings.folder())
    return 0 if report(settings, environments) else 1


if __name__ == "__main__":
    sys.exit(main())
