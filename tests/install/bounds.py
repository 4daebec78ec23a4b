"""The versions that pyproject.toml allows. As a program, it fails unless exactly the lowest ones are installed."""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

DEVELOPERS_EXTRAS = {"test", "dev", "dev-distributed"}


def requirements() -> list[Requirement]:
    """Returns what the package requires, with every extra that a user may install."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name not in DEVELOPERS_EXTRAS]
    return [Requirement(line) for lines in (project["dependencies"], *extras) for line in lines]


def lower_bound(requirement: Requirement) -> Version:
    """Returns the version after its `>=`."""
    [bound] = [specifier.version for specifier in requirement.specifier if specifier.operator == ">="]
    return Version(bound)


if __name__ == "__main__":
    untested = [
        f"pyproject.toml allows {requirement}, but the lowest that installs is {version(requirement.name)}. Raise it."
        for requirement in requirements()
        if Version(version(requirement.name)) != lower_bound(requirement)
    ]
    sys.exit("\n".join(untested) or None)
